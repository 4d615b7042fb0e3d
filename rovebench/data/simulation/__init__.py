"""Drawn specimens that evolved along a known tree."""

"""`rovebench data`"""

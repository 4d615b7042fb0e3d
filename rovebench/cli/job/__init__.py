"""`rovebench job`"""

"""`rovebench run`: methods over seeds and settings, whatever runs the trials."""

"""The report of `rovebench tree`."""

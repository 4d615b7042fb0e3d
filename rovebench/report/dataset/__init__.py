"""The figures of `rovebench data stats`."""

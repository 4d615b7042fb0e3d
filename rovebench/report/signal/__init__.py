"""The page and figure of `rovebench signal`."""

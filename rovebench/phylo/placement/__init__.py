"""Where a new taxon lies on a known tree."""

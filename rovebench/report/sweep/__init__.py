"""A sweep's tables, in the terminal and as a page."""

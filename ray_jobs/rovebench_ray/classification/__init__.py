"""`rovebench classify` on Ray."""

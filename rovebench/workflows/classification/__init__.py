"""`rovebench classify`: a sweep of classifiers."""

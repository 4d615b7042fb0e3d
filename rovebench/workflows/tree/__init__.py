"""`rovebench tree`: from photos, embeddings or traits to a folder of results."""

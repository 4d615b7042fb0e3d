"""What the commands do, callable from Python. Imports neither Ray nor a service."""

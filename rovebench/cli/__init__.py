"""The command line: one command a file, with heavy imports inside the commands."""

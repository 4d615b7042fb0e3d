"""The commands that run sweeps, and check a method before one."""

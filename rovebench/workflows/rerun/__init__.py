"""Rerunning a method on the operator's machine, with the held-out labels kept from it."""

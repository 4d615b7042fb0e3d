"""Finds out which image model puts species where evolution put them."""

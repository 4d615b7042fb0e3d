"""Methods that change no weight of a network."""

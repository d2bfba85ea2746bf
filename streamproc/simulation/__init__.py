"""A synthetic river, and replay of recorded spectra."""

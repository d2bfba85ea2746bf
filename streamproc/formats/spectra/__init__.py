"""Readers of spectra files, one for each layout."""

"""The field's nouns as typed values: spectra, grids, lab results, readings, flags."""

"""A model's life at a station: calibration, refits, re-tunes, rollbacks and probe changes."""

"""A model's life at a station: calibration, refits, re-tunes, rollbacks and probe changes."""

__all__ = [
    "analyte_state",
    "fits",
    "jobs",
    "membership",
    "nearby_frames",
    "network",
    "offers",
    "policy",
    "probe_replacement",
    "registry",
    "training",
    "turns",
]

"""Simulated creeks of the Nanlang study's design: five inputs that grow with the catchment, two outputs.

The study's table is not public. The sizes and effects here are invented, and describe no real place.
"""

import numpy as np

from streamproc.planning.site_files import EXAMPLE_ROLES
from streamproc.planning.sites import Sites

TYPICAL = np.array([3000.0, 120.0, 80.0, 9000.0, 6.0])  # of each input
STRONGEST_SEWAGE = (9.0, 2.5, 3.5)  # mg/L of permanganate index from a typical amount of each source
NO_EFFECT = (0.0, 0.0, 0.0)


def simulate_creeks(creeks, seed, effects=STRONGEST_SEWAGE, noise=1.0, shared=0.62):
    """`shared` is the part of each input's (log) variance that follows the catchment's size."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(creeks, TYPICAL.size))
    amounts = np.exp(0.45 * (np.sqrt(shared) * random.normal(size=(creeks, 1)) + np.sqrt(1 - shared) * own))
    runoff, area = amounts[:, 3], amounts[:, 4]
    load = (amounts[:, :3] @ effects + (runoff if any(effects) else 0)) / area**0.25
    index = 2 + load + noise * random.normal(0, 2.0, creeks)
    # Algae in fish ponds add organic matter and, by day, oxygen: the two goals conflict.
    oxygen = 9 * np.exp(-load / 18) + 0.55 * effects[1] * amounts[:, 1] / (1 + amounts[:, 1] / 4)
    oxygen += noise * random.normal(0, 0.4, creeks)
    names = tuple(f"Synthetic {number:02}" for number in range(1, creeks + 1))
    outputs = np.column_stack([index if any(effects) else index + 10, oxygen]).clip(0.1).round(1)
    return Sites(
        names, EXAMPLE_ROLES, (amounts * TYPICAL).round(1), outputs, "simulated creeks", synthetic=True
    )

"""The settings of a plan. The defaults are those published for the creeks of the Nanlang basin."""

from dataclasses import dataclass

from streamproc.domain.errors import InputError


@dataclass(frozen=True, slots=True)
class PlanSettings:
    variance: float = 0.9  # principal components are kept until they explain this share
    folds: int = 10
    max_penalty: float = 1000.0
    max_squared_width: float = 100.0
    grid_steps: int = 16  # ours: the study gives the grid's ends only
    population: int = 100
    generations: int = 1000
    crossover: float = 0.4  # the chance that a pair of parents is crossed
    mutation: float = 0.05  # the chance that one input of a child mutates
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (lowest, highest) in _LIMITS.items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                option = name.replace("_", "-")
                raise InputError(f"--{option} must be from {lowest:,} to {highest:,}, not {value}")


_LIMITS = {
    "variance": (0.01, 1),
    "folds": (2, 100),
    "max_penalty": (0.001, 1_000_000_000),
    "max_squared_width": (0.001, 1_000_000),
    "grid_steps": (2, 100),
    "population": (4, 2_000),
    "generations": (1, 100_000),
    "crossover": (0, 1),
    "mutation": (0, 1),
    "seed": (0, 2**32 - 1),
}

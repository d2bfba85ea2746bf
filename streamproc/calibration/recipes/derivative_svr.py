"""`derivative-svr`: an epsilon-SVR for each of nitrate and nitrite, on the derivative (Ding et al., 2002)."""

from typing import Annotated, Any, Literal

import msgspec

from streamproc.calibration.recipe import Choice, Fit, NotNegative, Positive, Recipe, Search
from streamproc.calibration.recipes.derivative_features import (
    DerivativeSettings,
    learn_steps,
    show_derivative,
)
from streamproc.calibration.recipes.svr import choose_svr, list_candidates, svr_equation
from streamproc.calibration.training import Training
from streamproc.calibration.validation import BLOCKS

# Around the published C of 20 and epsilon of 0.001, which come first so that they win a tie.
_PENALTIES, _EPSILONS = (20.0, 2.0, 200.0, 2000.0), (0.001, 0.05)
_MOST_LEFT_OUT_SINGLY = 25  # bench samples; leave-one-out costs a fit of every candidate for each


class DerivativeSvrSettings(DerivativeSettings, frozen=True):
    """What is None is searched for. The first four are as in `svr`."""

    kernel: Literal["linear", "poly", "rbf"] | None = None
    penalty: Positive | None = None
    epsilon: NotNegative | None = None
    width: Positive | None = None
    folds: Annotated[int, msgspec.Meta(ge=2, le=10_000)] | None = None  # as many as samples: leave-one-out


def search(data: Training, settings: DerivativeSvrSettings, how: Search) -> Choice:
    singly = data.times is None and len(data) <= _MOST_LEFT_OUT_SINGLY
    folds = data.blocks(settings.folds or (len(data) if singly else BLOCKS))
    features = learn_steps(data, settings)(data.absorbance)
    candidates = list_candidates(settings, _PENALTIES, _EPSILONS)
    return choose_svr(features, data.values, folds, candidates, how.progress)


def fit(data: Training, settings: DerivativeSvrSettings, chosen: dict[str, Any]) -> Fit:
    return Fit(svr_equation(learn_steps(data, settings), data, chosen))


RECIPE = Recipe(DerivativeSvrSettings, search, fit, show_derivative, deep_uv=True)

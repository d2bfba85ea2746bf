"""A backtest as one would script it: PLS, validated and refitted on each lab result as it arrives.

python -m benchmarks.peers.backtest_with_pandas SPECTRA LABS OUT
"""

import sys

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression

WARM_UP, LAB_DELAY, WINDOW = pd.Timedelta(days=60), pd.Timedelta(days=3), pd.Timedelta(minutes=30)
MOST_COMPONENTS, FOLDS = 12, 5


def calibrate(spectra, values):
    """The model and its 90% half-width. Components nest, so one fit for each fold tries every count."""
    errors, folds = np.empty((len(values), MOST_COMPONENTS)), np.arange(len(values)) % FOLDS
    for fold in range(FOLDS):
        held = folds == fold
        pls = PLSRegression(MOST_COMPONENTS, scale=False).fit(spectra[~held], values[~held])
        predicted = (
            np.cumsum(pls.transform(spectra[held]) * pls.y_loadings_[0], axis=1) + values[~held].mean()
        )
        errors[held] = predicted - values[held, None]
    best = np.square(errors).mean(axis=0).argmin()
    return PLSRegression(best + 1, scale=False).fit(spectra, values), np.quantile(abs(errors[:, best]), 0.9)


def main(spectra_path, labs_path, out):
    table = pd.read_csv(spectra_path, index_col="time", parse_dates=["time"]).drop(
        columns="status", errors="ignore"
    )
    times, spectra = table.index, table.loc[:, "220":"720"].to_numpy()
    labs = pd.read_csv(labs_path, parse_dates=["time"])
    labs["value"] = pd.to_numeric(labs["value"], errors="coerce")
    labs["row"] = times.get_indexer(labs["time"], "nearest", tolerance=WINDOW)
    first, readings = times.searchsorted(times[0] + WARM_UP), []
    for analyte, own in labs.dropna(subset="value").query("row >= 0").groupby("analyte"):
        starts = np.maximum(times.searchsorted(own["time"] + LAB_DELAY, "right"), first)
        for known, (start, end) in enumerate(zip(starts, [*starts[1:], len(times)], strict=True), 1):
            if start < end:
                model, half_width = calibrate(spectra[own["row"][:known]], own["value"][:known].to_numpy())
                value = model.predict(spectra[start:end])
                columns = {"value": value, "lower": value - half_width, "upper": value + half_width}
                readings.append(pd.DataFrame({"time": times[start:end], "analyte": analyte, **columns}))
    pd.concat(readings).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

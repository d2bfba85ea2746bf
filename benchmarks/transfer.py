"""The corn benchmark, carried from instrument a to b: `python -m benchmarks.transfer FIELD_DATA_FOLDER`."""

import sys
from pathlib import Path

from benchmarks.papers.trials import field_samples
from streamproc import calibrate, load_labs, load_spectra, transfer
from streamproc.calibration.validation import measure_errors


def errors(folder, recipe):
    """RMSE on the test split: on a, and on b as it is and after each kind of transfer."""
    train = load_spectra(folder / "train-spectra-a.csv"), load_labs(folder / "train-labs.csv")
    [model] = calibrate(*train, recipe=recipe)
    old, new = (load_spectra(folder / f"transfer-spectra-{instrument}.csv") for instrument in "ab")
    labs = load_labs(folder / "transfer-labs.csv")
    routes = {
        "30 pairs, the default": {"old": old},
        "30 pairs, pds": {"old": old, "method": "pds"},
        "5 pairs": {"old": old.take(slice(5))},
        "30 lab results": {"labs": labs},
        "5 lab results": {"labs": labs[:5]},
    }

    def rmse(judged, instrument):
        [test] = field_samples(folder / f"test-spectra-{instrument}.csv", folder / "test-labs.csv").values()
        return measure_errors(judged.equation.predict(test.spectra), test.values).rmse

    carried = {
        f"on b, from {name}": rmse(transfer(model, new, **how)[0].model, "b") for name, how in routes.items()
    }
    return {"on a": rmse(model, "a"), "on b, not carried": rmse(model, "b"), **carried}


def main():
    print(f"{'':44}{'RMSE':>8}{'of a':>8}  (target for the default: 1.25)")
    for recipe in ("pls", "auto"):
        found = errors(Path(sys.argv[1]) / "corn", recipe)
        for name, rmse in found.items():
            print(f"{recipe:6}{name:38}{rmse:8.4f}{rmse / found['on a']:8.2f}")


if __name__ == "__main__":
    main()

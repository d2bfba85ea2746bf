"""Score a folder of .fp files with pandas and NumPy: MODELS FOLDER OUT. MODELS is a pickle of `NumpyModel`s."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def readings(scorer, absorbance, times):
    values, half_widths, outside = scorer(absorbance, times.astype("datetime64[us]").astype(np.int64))
    columns = {"value": values, "lower": values - half_widths, "upper": values + half_widths}
    flags = np.where(outside, 3, 1)
    return pd.DataFrame(
        {"time": times.astype(str), "analyte": scorer.model.analyte, **columns, "flag": flags}
    )


def main(models, folder, out):
    scorers = pickle.loads(Path(models).read_bytes())
    with Path(out).open("w") as file:
        for number, path in enumerate(sorted(Path(folder).glob("*.fp"))):
            table = pd.read_csv(path, sep="\t", skiprows=1)
            times = pd.to_datetime(table["Date/Time"], format="%Y.%m.%d  %H:%M:%S").to_numpy("datetime64[s]")
            absorbance = table.iloc[:, 2:].to_numpy()
            day = pd.concat(readings(scorer, absorbance, times) for scorer in scorers)
            day.to_csv(file, header=number == 0, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Score a folder of .fp files with pandas, SciPy and scikit-learn: PIPELINES FOLDER OUT."""

import pickle
import sys
from pathlib import Path

import pandas as pd


def main(pipelines, folder, out):
    models = pickle.loads(Path(pipelines).read_bytes())
    with Path(out).open("w") as file:
        for number, path in enumerate(sorted(Path(folder).glob("*.fp"))):
            table = pd.read_csv(path, sep="\t", skiprows=1)
            times = pd.to_datetime(table["Date/Time"], format="%Y.%m.%d  %H:%M:%S").to_numpy("datetime64[s]")
            absorbance, stamps = table.iloc[:, 2:].to_numpy(), times.astype(str)
            readings = pd.concat(
                pd.DataFrame(
                    {"time": stamps, "analyte": analyte, "value": pipeline.predict(absorbance) + bias}
                )
                for analyte, (pipeline, bias) in models.items()
            )
            readings.to_csv(file, header=number == 0, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

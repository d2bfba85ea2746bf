"""Each paper's comparison, rerun: `python -m benchmarks.papers [FIELD_DATA_FOLDER] [--only NAME]`.

None of the papers' data is public. Their figures stand beside ours on simulated data of the same design,
and on field data if a folder is given, but are not reproduced.
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.papers import few_wavelengths, plan, two_ions, whole_spectrum

PAPERS = {
    "pca-pso-lssvm": whole_spectrum.compare,
    "ga-pls": few_wavelengths.compare,
    "derivative-svr": two_ions.compare,
    "plan": lambda _: plan.compare(),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", choices=PAPERS, action="append")
    arguments = parser.parse_args()
    print("The papers' data is not public: their figures stand beside ours, and are not reproduced.")
    for paper in arguments.only or PAPERS:
        with threadpool_limits(1):
            rows = PAPERS[paper](arguments.folder)
        print()
        for name, *cells in rows:
            print(f"{name:38}", *(f"{cell:>14}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()

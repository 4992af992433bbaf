"""Densor's anomaly scores beside scikit-learn's: ranking, labels, reasons, false alarms and speed.

Every model comes from the default fit, and every score is the `risk` that the service returns.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.anomaly import ablation, raw_files, sets, speed, tables
from benchmarks.anomaly.data import SETS
from benchmarks.anomaly.fits import Fits

ON_SETS = {"sets": sets.unlabelled, "labels": sets.labelled, "ablation": ablation.ablation}
OTHERS = {
    "attacks": raw_files.attacks,
    "cards": raw_files.card_fraud,
    "absurd": raw_files.absurd_values,
    "cells": tables.wrong_cells,
    "alarms": tables.false_alarms,
    "speed": speed.scoring,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*ON_SETS, *OTHERS], default=[*ON_SETS, *OTHERS])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET")
    parser.add_argument("--networks", type=Path, help="keep trained networks here, and reuse those that are")
    arguments = parser.parse_args()
    parts = {name: partial(part, names=arguments.sets) for name, part in ON_SETS.items()} | OTHERS
    with tempfile.TemporaryDirectory() as temporary:
        fits = Fits(arguments.networks or Path(temporary))
        for name in arguments.parts:
            parts[name](fits)


if __name__ == "__main__":
    main()

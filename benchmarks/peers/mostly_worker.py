"""Runs mostlyai-engine inside its own environment: `python mostly_worker.py fit|answer FOLDER`."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from mostlyai.engine import TabularARGN


def fit(folder: Path) -> None:
    train, held_out = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "held_out"))
    start = time.process_time()
    model = TabularARGN(workspace_dir=folder / "workspace", random_state=0, device="cpu").fit(train)
    seconds = time.process_time() - start
    model.sample(len(held_out)).to_parquet(folder / "synthetic.parquet")
    (folder / "seconds.json").write_text(json.dumps(seconds))


def answer(folder: Path) -> None:
    """Makes the call that each line of the input names, and says when it is done."""
    rows = pd.read_parquet(folder / "train.parquet")
    model = TabularARGN(workspace_dir=folder / "workspace", device="cpu")
    # The estimator has no way to open a trained workspace.
    model._fitted, model._feature_names = True, list(rows.columns)
    one = rows.head(1)
    calls = {
        "bulk log_prob": lambda: model.log_prob(rows),
        "one row": lambda: model.log_prob(one),
        "bulk sample": lambda: model.sample(len(rows)),
    }
    for line in sys.stdin:
        calls[line.strip()]()
        print("done", flush=True)


if __name__ == "__main__":
    {"fit": fit, "answer": answer}[sys.argv[1]](Path(sys.argv[2]))

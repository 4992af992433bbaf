"""Runs mostlyai-engine in its own environment: `python mostly_worker.py fit|roll_out|answer FOLDER`."""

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


def roll_out(folder: Path, entity: str, count: str) -> None:
    """Times are modelled as gaps, with the engine's encoding for that."""
    events, start = pd.read_parquet(folder / "train.parquet"), time.process_time()
    gaps = dict.fromkeys(events.select_dtypes("datetime"), "TABULAR_DATETIME_RELATIVE")
    model = TabularARGN(
        tgt_context_key=entity,
        tgt_encoding_types=gaps,
        max_epochs=8,  # Each takes over a minute on one core.
        workspace_dir=folder / "workspace",
        random_state=0,
        device="cpu",
    )
    model.fit(events).sample(int(count)).to_parquet(folder / "synthetic.parquet")
    (folder / "seconds.json").write_text(json.dumps(time.process_time() - start))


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
    {"fit": fit, "roll_out": roll_out, "answer": answer}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

"""mostlyai-engine (TabularARGN) with its default settings."""

import json
import os
import subprocess
import venv
from pathlib import Path

import pandas as pd
import polars as pl

from benchmarks.common import PEERS
from benchmarks.tables import TIMESTAMPS, split

HOME = PEERS / "mostlyai"
WORKER = [str(HOME / "bin" / "python"), str(Path(__file__).with_name("mostly_worker.py"))]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}

# Its requirements, less those for audio, images and constrained text, which bring in CUDA builds.
REQUIREMENTS = [
    *("torch==2.13.0", "pandas", "pyarrow", "scikit-learn", "psutil", "json-repair"),
    *("opacus", "datasets", "accelerate", "transformers", "peft"),
]


def install() -> None:
    if not (HOME / "installed").exists():
        venv.create(HOME, with_pip=True)
        pip = [WORKER[0], "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *REQUIREMENTS], check=True)
        subprocess.run([*pip, "--no-deps", "mostlyai-engine==2.7.3"], check=True)
        (HOME / "installed").touch()


def trained(name: str) -> Path:
    """The folder of the peer's model for a table. It is trained once; delete the folder to train again."""
    folder = HOME / "runs" / name
    if not (folder / "seconds.json").exists():
        install()
        folder.mkdir(parents=True, exist_ok=True)
        for part, rows in zip(("train", "held_out"), split(name), strict=True):
            rows.to_parquet(folder / f"{part}.parquet")
        subprocess.run([*WORKER, "fit", str(folder)], check=True, env=os.environ | OFFLINE)
    return folder


def synthetic(name: str) -> tuple[pd.DataFrame, float]:
    """As many drawn rows as held-out ones, and the processor seconds that training took."""
    folder = trained(name)
    rows, types = pd.read_parquet(folder / "synthetic.parquet"), split(name)[0].dtypes
    # It gives booleans back as text and times in nanoseconds, which must not count against it.
    rows = rows.assign(**{column: rows[column] == "True" for column in types.index[types == "bool"]})
    rows = rows.astype(dict.fromkeys(TIMESTAMPS.get(name, []), "datetime64[us]"))
    return rows, json.loads((folder / "seconds.json").read_text())


def histories(events: pl.DataFrame, entity: str, count: int) -> tuple[pl.DataFrame, float]:
    """The events of `count` drawn entities, and the processor seconds that they took. Both are kept."""
    folder = HOME / "runs" / entity
    if not (folder / "seconds.json").exists():
        install()
        folder.mkdir(parents=True, exist_ok=True)
        events.cast({pl.Date: pl.Datetime}).write_parquet(folder / "train.parquet")
        subprocess.run(
            [*WORKER, "roll_out", str(folder), entity, str(count)], check=True, env=os.environ | OFFLINE
        )
    return pl.read_parquet(folder / "synthetic.parquet"), json.loads((folder / "seconds.json").read_text())

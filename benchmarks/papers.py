"""Test log-likelihoods beside the papers': `python -m benchmarks.papers [PATTERN ...]`.

A part is a recipe in models/recipes, such as `adult-nade`, and patterns such as `'*-nade'` pick some. Each
result is kept with its recipe's text, so a part runs again only if that changes or with `--again`.
"""

import argparse
import fnmatch
import itertools
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.common import DATA, ROOT, show
from benchmarks.peers import flow
from densor.engine.runner import Runner, pick_device
from densor.engine.threads import set_threads
from densor.queries.likelihood import Likelihood
from densor.schemas.options import TrainOptions
from densor.training.data import TrainingData
from densor.training.fit import Training
from densor.training.recipes import load_recipe
from densor.training.sizing import size

RECIPES, RESULTS = ROOT / "models" / "recipes", ROOT / ".papers_cache"

# Binary sets: Germain et al. (2015). Real sets: Uria et al. (2016). Both give `orderless` 16 orders.
# BSDS300: Li and Kluger (2022), from other patches and far longer training.
PUBLISHED = {
    "adult": {"nade": -13.19, "orderless": -13.19, "made": -13.12},
    "connect4": {"nade": -11.99, "orderless": -12.58, "made": -11.90},
    "dna": {"nade": -84.81, "orderless": -82.31, "made": -79.66},
    "mushrooms": {"nade": -9.81, "orderless": -9.69, "made": -9.68},
    "nips": {"nade": -273.08, "orderless": -272.39, "made": -277.28},
    "red_wine": {"rnade": -9.36, "orderless": -8.76},
    "parkinsons": {"rnade": -0.90, "orderless": -1.13, "made": None},
    "bsds300": {"nits": 155.91, "nits-conv": 163.35, "zuko": 157.31},
    "pixels": {"nits-conv": None, "made": None},
}
FOLDED = ("red_wine", "parkinsons")
FOLDS = 10
VALIDATION_PATCHES = 500
"""In a short run, checking more would take much of the time."""


class Split(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    tests: dict[str, np.ndarray]


def splits(name: str) -> Iterator[Split]:
    if name in FOLDED:
        yield from _folds(name)
        return
    is_patches = name in ("bsds300", "pixels")
    file = np.load(DATA / "images" / "bsds300_patches.npz" if is_patches else DATA / "binary" / f"{name}.npz")
    parts = [file[key] if is_patches else file[key].astype(bool) for key in ("train", "valid", "test")]
    if name == "bsds300":
        rng = np.random.default_rng(0)
        valid, test = (_centred(part, rng) for part in parts[1:])
        parts = [np.concatenate([_centred(flipped, rng) for flipped in _flips(parts[0])]), valid, test]
    if is_patches:
        parts[1] = parts[1][:VALIDATION_PATCHES]
    if name == "pixels":
        parts = [part.reshape(-1, 8, 8) for part in parts]
    yield Split(*parts[:2], {"test": parts[2]})


def _flips(patches: np.ndarray) -> list[np.ndarray]:
    """The papers train on a million patches, and the file has 220,000. Mirrored, they are nearly as many."""
    images = patches.reshape(-1, 8, 8)
    return [np.flip(images, axes).reshape(patches.shape) for axes in ((), 1, 2, (1, 2))]


def _centred(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dequantised, less their mean, and without the last pixel, which the others then fix."""
    values = (patches + rng.random(patches.shape)) / 256
    values = (values - values.mean(1, keepdims=True)).astype(np.float32)
    values[:, -1] = np.nan
    return values.reshape(-1, 8, 8)


def _folds(name: str) -> Iterator[Split]:
    """Each fold tests once, and the next one validates."""
    file = np.load(DATA / "real" / f"{name}.npz")
    values, folds = file["X"].astype(float), file["fold"]
    jittered = values + _rounding_steps(values) * np.random.default_rng(0).uniform(-0.5, 0.5, values.shape)
    for fold in range(FOLDS):
        test, valid = folds == fold, folds == (fold + 1) % FOLDS
        train = ~test & ~valid
        plain, moved = ((x - values[train].mean(0)) / values[train].std(0) for x in (values, jittered))
        yield Split(plain[train], plain[valid], {"test": plain[test], "jittered": moved[test]})


def _rounding_steps(values: np.ndarray) -> np.ndarray:
    """For each column, the coarsest power of ten that most of its values are multiples of."""
    steps = 10.0 ** -np.arange(10)
    error = abs(values - np.rint(values / steps[:, None, None]) * steps[:, None, None])
    return steps[((error <= 1e-7 * abs(values)).mean(1) > 0.5).argmax(0)]


def train(options: TrainOptions, split: Split) -> Likelihood:
    """The density that `densor train --valid` would fit, without calibrating its p-values."""
    rows = TrainingData.read(split.train, options)
    job = Training(rows, options, size(rows.table.layout, len(rows.normal), options))
    return job.train(rows.normal, rows.table.parse(split.valid))[0]


def _run_recipe(name: str, options: TrainOptions, folds: int) -> dict:
    scores, seconds = [], []
    for split in itertools.islice(splits(name), folds):
        start = time.process_time()
        trained = train(options, split)
        seconds.append(time.process_time() - start)
        likelihood = Likelihood(
            trained.table, trained.density, Runner(pick_device(options.device), name not in FOLDED)
        )
        cells = {key: trained.table.parse(rows) for key, rows in split.tests.items()}
        scores.append({key: likelihood.log_prob(rows).mean() for key, rows in cells.items()})
        print(f"validation {likelihood.log_prob(trained.table.parse(split.valid)).mean():.2f}", flush=True)
    means = {key: np.mean([score[key] for score in scores]) for key in scores[0]}
    return means | {"seconds": np.mean(seconds), "fits": len(scores)}


def _run_zuko(seconds: float) -> dict:
    """Each learning rate gets the whole time, and the validation rows choose between them."""
    [split] = splits("bsds300")
    parts = [x.reshape(-1, 64)[:, :-1] for x in (split.train, split.valid, split.tests["test"])]
    mean, deviation = parts[0].mean(0), parts[0].std(0)
    rows, valid, test = ((x - mean) / deviation for x in parts)
    flows = [flow.train(rows, valid, seconds, rate, clock=time.process_time) for rate in flow.RATES]
    best = max(flows, key=lambda trained: flow.log_prob(trained, valid).mean())
    score = flow.log_prob(best, test, block=256).mean(dtype=float) - np.log(deviation).sum(dtype=float)
    return {"test": score, "seconds": seconds, "fits": 1}


def _recipe(name: str, family: str) -> Path:
    """The flow gets the time that `nits` took, so it goes by that recipe."""
    return RECIPES / f"{name}-{'nits' if family == 'zuko' else family}.toml"


def _kept(name: str, family: str) -> dict | None:
    path = RESULTS / f"{name}-{family}.json"
    kept = json.loads(path.read_text()) if path.exists() else None
    return kept if kept and kept["recipe"] == _recipe(name, family).read_text() else None


def run(name: str, family: str, folds: int = FOLDS) -> None:
    text = _recipe(name, family).read_text()
    if family == "zuko":
        if not _kept(name, "nits"):
            run(name, "nits")
        result = _run_zuko(_kept(name, "nits")["seconds"])
    else:
        result = _run_recipe(name, load_recipe(_recipe(name, family)), folds)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}-{family}.json").write_text(json.dumps(result | {"recipe": text}))


def _row(name: str, family: str, result: dict) -> list[str]:
    published = PUBLISHED[name][family]
    ours = (
        f"{-result['test'] / 64 / math.log(2):.3f} bits/pixel"
        if name == "pixels"
        else f"{result['test']:.2f}"
    )
    jittered = f"{result['jittered']:.2f}" if "jittered" in result else ""
    paper = "" if published is None else f"{published:.2f}"
    return [f"{name}-{family}", ours, jittered, paper, str(result["fits"]), f"{result['seconds']:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--again", action="store_true", help="run parts that have a kept result too")
    parser.add_argument("--folds", type=int, default=FOLDS, help="run only the first so many, to save time")
    arguments = parser.parse_args()
    # Times are CPU times on one core, so they hold on a machine that is doing other work.
    torch.set_num_threads(1)
    set_threads(1)
    parts = [(name, family) for name, families in PUBLISHED.items() for family in families]
    for part in parts:
        is_asked = any(fnmatch.fnmatch("-".join(part), pattern) for pattern in arguments.patterns)
        if is_asked and (arguments.again or not _kept(*part)):
            print("running", "-".join(part), flush=True)
            run(*part, arguments.folds)
    rows = [_row(*part, result) for part in parts if (result := _kept(*part))]
    header = ["part", "ours", "jittered", "published", "fits", "CPU seconds a fit"]
    show("Test log-likelihood in nats", header, rows)


if __name__ == "__main__":
    main()

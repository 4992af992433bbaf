"""Rewrites the detector of a model that format 1 stored. Complete records keep their risk."""

import math

import torch
from torch import Tensor

from densor.schemas.frozen import Document
from densor.schemas.layout import ABSENT

_SIGNALS = ("mismatch", "extremity", "isolation", "distance", "novelty")
_NOVELTY_SCALE = 0.1 / math.log(2)
_STRAY_SHARE = 0.01
_RANGE_LIMIT = 0.9
_NO_BOUND = 1e6


def from_format_1(document: Document, tensors: dict[str, Tensor]) -> tuple[Document, dict[str, Tensor]]:
    complete = document["detector"]["complete"]
    evidence = dict(zip(_SIGNALS, map(_curve, complete["signals"]), strict=True))
    evidence["novelty"]["x"] = [value / _NOVELTY_SCALE for value in evidence["novelty"]["x"]]
    limits = [[_RANGE_LIMIT]] * 2
    detector = {
        "combination": {"evidence": evidence},
        "risk": _curve(complete["score"]),
        "tails": {"start": limits, "scale": limits},
        "baseline": document["detector"]["baseline"],
    }
    tensors = tensors | {
        "detector.points.bound": torch.tensor(_NO_BOUND),
        "detector.points.empty": torch.tensor(ABSENT, dtype=torch.int32),
    }
    rarity = tensors.pop("detector.histograms.rarity")
    tensors["detector.histograms.stray"] = ((-rarity).exp() + _STRAY_SHARE).log()
    for name in ("directions", "damping"):
        tensors[f"detector.residuals.{name}"] = tensors.pop(f"detector.prototypes.{name}")
    return document | {"detector": detector}, tensors


def _curve(curve: Document) -> Document:
    return {"x": curve["scores"], "y": curve["risks"]}

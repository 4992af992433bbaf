"""Rewrites the detector of a model that format 1 stored."""

from typing import Any

from torch import Tensor


def from_format_1(
    document: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    return document, tensors

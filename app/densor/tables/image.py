"""Images as a table with a column for each pixel. A record is {"image": [[...]]}; null is unobserved."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError, Location, TooLargeError
from densor.schemas.layout import OMITTED, Cells, Layout
from densor.schemas.options import TrainOptions
from densor.schemas.validation import located
from densor.tables.columns.base import Column, stored_dtype
from densor.tables.columns.number import Number
from densor.tables.columns.warp import Warp
from densor.tables.io.arrays import IMAGE
from densor.tables.names import unknown_column
from densor.tables.output import Origin
from densor.tables.parser import Parser, Readers, Record
from densor.tables.table import Table
from densor.tables.text.dialect import Dialect
from densor.tables.text.spelling import shown

MAX_VALUES = 4096
"""In one image: 64 x 64 grey, or 36 x 36 in colour."""

STRAIGHT_WITHIN = 6
"""The warp bends only past this many standard deviations, so that a smooth image stays linear."""


class ImageParser(Parser):
    def __init__(self, columns: Sequence[Column], shape: tuple[int, ...]) -> None:
        super().__init__(columns, [column.name for column in columns])
        self.shape = shape

    def dialect(self, batches: Iterable[pl.DataFrame]) -> Dialect:
        return {}

    def _few_rows(self, data: Any) -> None:
        return None

    def _read(self, records: Sequence[Record], readers: Readers) -> Cells:
        """A record may also name single pixels, as a condition does."""
        named = [{name: value for name, value in record.items() if name != IMAGE} for record in records]
        for row, pixels in enumerate(named):
            for name in pixels.keys() - self.places.keys():
                raise unknown_column(name, [IMAGE, *self.places], ("records", row, name))
        cells = super()._read(named, readers)
        for row, record in enumerate(records):
            image = self._flat(record.get(IMAGE), self.shape, ("records", row, IMAGE))
            cells[:, row] = np.fmin(cells[:, row], image)
        return cells

    def _flat(self, value: Any, shape: tuple[int, ...], loc: Location) -> list[float]:
        """Null stands for a value, a pixel or a whole row."""
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if value is None or value != value:
            return [OMITTED] * prod(shape)
        if not shape:
            with located(loc):
                return [min(OMITTED, self.columns[0].parse(value))]
        if not isinstance(value, list) or len(value) != shape[0]:
            found = f"a list of {len(value)}" if isinstance(value, list) else shown(value)
            raise InputError(
                f"an image has shape {self.shape}; expected a list of {shape[0]}, got {found}", loc
            )
        return [cell for part in value for cell in self._flat(part, shape[1:], loc)]

    def _frame(self, frame: pl.DataFrame, dialect: Dialect | None) -> Cells:
        if not holds_images(frame):
            return self._records(frame.to_dicts())
        return self._array(frame.to_series().to_numpy())

    def _array(self, array: NDArray[Any]) -> Cells:
        """One image or a stack of them. NaN is unobserved."""
        stack = array[None] if array.shape == self.shape else array
        if stack.shape[1:] not in (self.shape, (*self.shape, 1)) and (*stack.shape[1:], 1) != self.shape:
            raise InputError(f"expected images of shape {self.shape}, got an array of shape {array.shape}")
        values = _finite(stack).reshape(len(stack), len(self.columns))
        return np.ascontiguousarray(np.fmin(values.T, OMITTED, dtype=float))


class ImageTable(Table):
    """The columns are named `image[row][column]`, with `[channel]` in colour, and differ in nothing else."""

    shape: tuple[int, ...]

    @cached_property
    def layout(self) -> Layout:
        places = np.ndindex(*(*self.shape, 1)[:3])
        return tuple(replace(v, place=(r, c, k)) for v, (r, c, k) in zip(super().layout, places, strict=True))

    def index(self, name: str, loc: Location = ()) -> int:
        if name == IMAGE:
            raise InputError(
                f"name a pixel, such as {self.names[-1]!r}; to complete an image, sample it", loc
            )
        return super().index(name, loc)

    def describe(self) -> list[dict[str, Any]]:
        return [self.columns[0].describe() | {"name": IMAGE, "kind": IMAGE, "shape": self.shape}]

    def refusals(self, successor: Table) -> list[str]:
        is_same = isinstance(successor, ImageTable) and successor.shape == self.shape
        return [] if is_same else [f"it no longer takes images of shape {self.shape}"]

    @cached_property
    def _parser(self) -> Parser:
        return ImageParser(self.columns, self.shape)

    def extra_columns(self, names: Iterable[str]) -> list[str]:
        return []

    def as_read(self, cells: Cells, sent: Sequence[Record]) -> list[dict[str, Any]]:
        images = np.where(cells == OMITTED, None, cells).T.reshape(-1, *self.shape)  # type: ignore[call-overload]
        return [{IMAGE: image} for image in images.tolist()]

    def to_frame(self, cells: Cells, origin: Origin) -> pl.DataFrame:
        pixels = self.columns[0].to_series(cells.T.ravel()).alias(IMAGE)
        return pixels.reshape((cells.shape[1], *self.shape)).to_frame()

    def record_blocks(self, cells: Cells, origin: Origin, size: int) -> Iterator[list[dict[str, Any]]]:
        images = self.to_frame(cells, origin)
        return (images.slice(start, size).to_dicts() for start in range(0, max(images.height, 1), size))


def holds_images(frame: pl.DataFrame) -> bool:
    dtype = frame.schema.get(IMAGE)
    return frame.width == 1 and isinstance(dtype, pl.Array) and len(dtype.shape) in (2, 3)


def dequantised(frame: pl.DataFrame, options: TrainOptions) -> pl.DataFrame:
    """Whole-number pixels that are to be modelled as real, each spread evenly over its value ± 1/2."""
    if not holds_images(frame) or _asked_kind(options) != "real":
        return frame
    images = _pixels(frame)
    if not _are_whole(images):
        return frame
    noise = np.random.default_rng(options.seed).random(images.shape, np.float32) - 0.5
    return pl.Series(IMAGE, noise + images).to_frame()


def infer_image_table(frame: pl.DataFrame, options: TrainOptions) -> ImageTable:
    """Whole numbers are discretised, and any others continuous."""
    images = _pixels(frame)
    shape = images.shape[1:]
    if prod(shape) > MAX_VALUES:
        raise TooLargeError(f"an image of shape {shape} has more than {MAX_VALUES:,} values; use patches")
    values = images[images == images]
    if not values.size:
        raise InputError("the images have no pixels")
    pixel = _pixel(values, _asked_kind(options) or ("integer" if _are_whole(values) else "real"))
    names = (IMAGE + "".join(f"[{index}]" for index in place) for place in np.ndindex(shape))
    return ImageTable(columns=tuple(pixel.changed(name=name) for name in names), shape=shape)


def _pixel(values: NDArray[Any], kind: str) -> Number:
    """Integer pixels have a point mass at each end of their range, where they saturate."""
    is_integer, dtype = kind == "integer", pl.Series(values[:1]).dtype
    probe = values[:: values.size // 1_000_000 + 1].astype(np.float64)
    landmarks = np.array([values.min(), values.max(), probe.mean()], np.float64)
    low, high, middle = (landmarks.round() if is_integer else landmarks).tolist()
    deviation = max(probe.std(), 0.3 * is_integer, (high - low) / 100) or 1.0
    return Number(
        name=IMAGE,
        kind=kind,
        reason=f"{kind} pixels",
        dtype=stored_dtype(dtype if is_integer or dtype.is_float() else pl.Float32()),
        step=float(is_integer),
        low=low,
        high=high,
        atoms=tuple(sorted({low, high})) if is_integer else (),
        warp=Warp(loc=middle, scale=STRAIGHT_WITHIN * deviation, spread=1 / STRAIGHT_WITHIN),
    )


def _asked_kind(options: TrainOptions) -> str | None:
    for name in (*options.ignore, *options.types.keys() - {"*", IMAGE}):
        raise InputError(f"images have one column, {IMAGE!r}, so there is no {name!r} to set or leave out")
    kind = options.types.get(IMAGE, options.types.get("*"))
    if kind not in (None, "integer", "real"):
        raise InputError(f"pixels are integer or real, not {kind!r}", ("--type",))
    return kind


def _pixels(frame: pl.DataFrame) -> NDArray[Any]:
    images = _finite(frame.to_series().to_numpy())
    return images.astype(np.uint8) if images.dtype == bool else images


def _finite(images: NDArray[Any]) -> NDArray[Any]:
    if images.dtype.kind not in "biuf":
        raise InputError(f"pixels must be numbers, got {images.dtype}")
    for row, *_ in np.argwhere(np.isinf(images)):
        raise InputError("expected finite pixels, got an infinity", ("records", int(row), IMAGE))
    return images


def _are_whole(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or not (values % 1 > 0).any()

"""Images as addresses that hold a PNG, so that the report has nothing to fetch."""

import base64
import struct
import zlib

import numpy as np

from densor.schemas.layout import OMITTED, Cells
from densor.tables.image import ImageTable

_UNOBSERVED = (190, 222, 225)


def pictures(table: ImageTable, cells: Cells) -> list[str]:
    """As in the playground: three channels are colours, and of fewer the first is grey."""
    low, high = table.columns[0].extent
    images = cells.T.reshape(-1, *(*table.shape, 1)[:3])
    images = images[..., :3] if images.shape[-1] >= 3 else images[..., :1].repeat(3, axis=-1)
    shades = (255 * (images - low) / (high - low or 1)).clip(0, 255).round()
    return [_address(image) for image in np.where(images == OMITTED, _UNOBSERVED, shades).astype(np.uint8)]


def _address(image: np.ndarray) -> str:
    """Eight-bit colour, with no filter on any row."""
    height, width, _ = image.shape
    rows = np.pad(image.reshape(height, -1), ((0, 0), (1, 0)))
    chunks = (
        b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    )
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(framed)).decode()

"""What reading one upload may cost. Readers pay before each step, and stop there if they are cancelled."""

import math
from dataclasses import dataclass

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import TooLargeError

CELL_BYTES = 8
"""The least that a cell costs: however short or empty it is, a model turns it into a float64."""


@dataclass
class Budget:
    """Without limits, as for a user's own files, it only checks for cancellation."""

    max_bytes: float = math.inf
    max_rows: float = math.inf
    bytes: int = 0
    rows: int = 0

    @property
    def is_limited(self) -> bool:
        return self.max_bytes < math.inf

    def spend(self, bytes: int = 0, rows: int = 0) -> None:
        self.check(self.bytes + bytes, self.rows + rows)
        self.bytes += bytes
        self.rows += rows

    def check(self, bytes: int = 0, rows: int = 0) -> None:
        """Holds a total to the limits, whatever has been spent."""
        checkpoint()
        if rows > self.max_rows:
            raise TooLargeError(
                f"the table has more than {self.max_rows:,} records; send it in parts", type="too_large"
            )
        if bytes > self.max_bytes:
            raise TooLargeError(
                f"the table takes more than {self.max_bytes:,} bytes once unpacked; send it in parts",
                type="too_large",
            )

"""The call that draws records."""

from collections.abc import Iterator, Sequence
from typing import Any

from densor.model import Model
from densor.queries.sample import Draws, Part, new_seed, split
from densor.schemas import api
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.service.runtime.calls.base import (
    Call,
    Output,
    SentRecords,
    quality,
)
from densor.service.runtime.catalog import Served
from densor.service.runtime.sizes import RowSizes


class SampleCall(Call[api.SampleRequest]):
    """New records, under conditions and rules."""

    options_type, answer_type, gives_frames = api.SampleRequest, api.SampleAnswer, True
    rows_field = "records"

    def __init__(self, options: api.SampleRequest, as_frame: bool) -> None:
        super().__init__(options, as_frame)
        self.is_cacheable = options.seed is not None

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return {"n": 5, "seed": 7}

    def count(self, records: SentRecords) -> int:
        return self.options.n

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.record

    def batch(
        self, served: Served, requests: Sequence[tuple[Any, SentRecords]]
    ) -> Sequence[Output | Exception]:
        model, parts = served.model, [part for call, _ in requests for part in call.parts()]
        return [
            draws
            if isinstance(draws, InputError)
            else self._output(model, part, draws, draws.effective_sample_size)
            for part, draws in zip(parts, model.draw(self.options, parts), strict=True)
        ]

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        model, effective = served.model, None
        for part in self.parts():
            [draws] = model.draw(self.options, [part])
            if isinstance(draws, InputError):
                raise draws
            if draws.effective_sample_size is not None:
                effective = (effective or 0) + draws.effective_sample_size
            table, drawn = model.table, (draws.cells, draws.origin)
            blocks = (
                table.to_frame(*drawn).iter_slices(rows)
                if self.as_frame
                else table.record_blocks(*drawn, rows)
            )
            for block in blocks:
                yield Output(block, facts={"seed": part.seed, **quality(effective)})

    def parts(self) -> list[Part]:
        options = self.options
        seed = new_seed() if options.seed is None else options.seed
        return [
            part._replace(first_row=options.first_row + part.first_row) for part in split(options.n, seed)
        ]

    def _output(self, model: Model, part: Part, draws: Draws, effective: float | None) -> Output:
        write = model.table.to_frame if self.as_frame else model.table.to_records
        rows = write(draws.cells, draws.origin)
        return Output(rows, facts={"seed": part.seed, **quality(effective)})

    def _shared_options(self) -> str:
        return self.options.model_dump_json(include=set(Conditions.model_fields))

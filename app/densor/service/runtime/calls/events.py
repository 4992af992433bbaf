"""The calls that keep, show and erase the history of a model of events."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from densor.model import Model
from densor.schemas import api
from densor.service.runtime.calls.base import Call, Output, SentRecords, parse
from densor.service.runtime.catalog import Served
from densor.service.runtime.sizes import RowSizes


class RememberCall(Call[api.RecordsRequest]):
    """Remembers records, for a model trained with --entity. One that is sent again replaces the first."""

    options_type, answer_type, rows_field, remembers = api.RecordsRequest, api.RememberedAnswer, None, True
    needs_events = True

    def row_bytes(self, sizes: RowSizes) -> int:
        return 1

    def batch(self, served: Served, requests: Sequence[tuple[Any, SentRecords]]) -> list[Output]:
        history, sources = served.required_history(), [records for _, records in requests]
        is_kept = history.remember(sources, parse(served.model, sources))
        spans = pairwise(accumulate(map(len, sources), initial=0))
        return [Output([], facts={"remembered": int(is_kept[start:stop].sum())}) for start, stop in spans]

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        return iter(self.batch(served, [(self, records)]))


class ForgetCall(Call[api.ForgetRequest]):
    """Erases one entity's events, for a model trained with --entity."""

    options_type, answer_type, rows_field = api.ForgetRequest, api.ForgottenAnswer, None
    merges, is_cacheable, needs_events = False, False, True

    @classmethod
    def example(cls, model: Model) -> dict[str, Any]:
        return {"entity": dict.fromkeys(model.table.entities[:1], "nobody")}

    def row_bytes(self, sizes: RowSizes) -> int:
        return 1

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        [(name, value)] = self.options.entity.items()
        yield Output([], facts={"forgotten": served.required_history().forget(name, value)})


class HistoryCall(Call[api.QuestionRequest]):
    """The remembered events of each record's entities, for a model trained with --entity."""

    options_type, answer_type = api.QuestionRequest, api.HistoryAnswer
    merges, is_cacheable, needs_events = False, False, True

    def row_bytes(self, sizes: RowSizes) -> int:
        return sizes.history

    def slices(self, served: Served, records: SentRecords, rows: int) -> Iterator[Output]:
        history, cells = served.required_history(), parse(served.model, [records])
        for start in range(0, max(len(records), 1), rows):
            span = slice(start, start + rows)
            yield Output(history.timelines(records[span], cells[:, span], self.history))

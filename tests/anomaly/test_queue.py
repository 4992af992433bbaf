"""Look-alikes in the queue for review."""

from datetime import timedelta

import numpy as np
import polars as pl

from densor.anomaly.queue import review_queue


def queue_of(model, frame, size):
    cells = model.parse(frame)
    risk = model.score_cells(cells).risk
    return review_queue(model.detector, cells, risk, size), risk


def test_a_repeated_pattern_is_one_entry_and_hides_no_other(orders_model, new_orders, usual):
    rng = np.random.default_rng(0)
    repeats = [
        usual | {"amount": round(rng.uniform(9e5, 1e6), 2), "placed": usual["placed"] + timedelta(days=day)}
        for day in range(200)
    ]
    others = [usual | change for change in ({"age": 140}, {"country": "ZZ"}, {"height": 2.6})]
    frame = pl.concat([pl.DataFrame(repeats + others), new_orders[:2000]])
    entries, risk = queue_of(orders_model, frame, 10)
    groups = [sorted(entry.rows) for entry in entries]
    assert len(entries) == 10
    assert all(group in groups for group in (list(range(200)), [200], [201], [202]))
    assert max(entry.look_alikes for entry in entries) == 199
    assert [risk[entry.row] for entry in entries] == sorted(
        (risk[rows].max() for rows in groups), reverse=True
    )


def test_few_rows_give_few_entries(orders_model, usual):
    [entry], _ = queue_of(orders_model, [usual, usual], 10)
    assert entry.rows.tolist() == [0, 1]
    assert review_queue(orders_model.detector, orders_model.parse([usual])[:, :0], np.empty(0), 10) == []

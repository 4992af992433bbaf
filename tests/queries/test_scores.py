import polars as pl

from densor import model


def test_a_reason_shows_a_new_label_as_it_was_sent(penguins, penguins_model, monkeypatch):
    monkeypatch.setattr(model, "SLICE_CELLS", 1)
    frame = pl.concat([penguins] * 3).with_columns(
        island=pl.when(pl.int_range(pl.len()) == 1030).then(pl.lit("Atlantis")).otherwise("island")
    )
    for data, row in (frame, 1030), (frame[1030].to_dicts(), 0):
        scores = penguins_model.score(data, explain=True).row(row, named=True)
        assert scores["unseen"] == ["island"]
        assert (scores["reasons"][0]["column"], scores["reasons"][0]["value"]) == ("island", "Atlantis")


def test_each_record_lists_its_own_missing_columns(penguins_model):
    names = penguins_model.table.names
    records = [{"species": "Adelie"}, penguins_model.card.example, {"sex": "male", "year": 2008}] * 2
    missing = penguins_model.score(records)["missing"].to_list()
    assert missing == [[name for name in names if name not in record] for record in records]


def test_no_records_give_no_rows(penguins, penguins_model):
    assert penguins_model.score(penguins[:0]).height == 0
    assert len(penguins_model.log_prob(penguins[:0])) == 0
    assert penguins_model.conditional(penguins[:0], targets=["sex"]).height == 0

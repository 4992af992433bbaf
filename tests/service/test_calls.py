"""Each call gives the library's answer, in every format."""

import gzip
import json
import zlib

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from densor.schemas import api
from densor.schemas.conditions import Question
from densor.tables.io.reading import read_bytes
from densor.tables.io.writing import to_bytes
from tests.service.traffic import NO_STORE, about, at_once, problem, under_load

pytestmark = pytest.mark.usefixtures("transport")

FORMATS = {"csv": api.CSV, "parquet": api.PARQUET, "arrow": api.ARROW}
ODD = {"species": "Emperor", "flipper_length_mm": 215, "body_mass_g": 2900}


def test_scores_are_the_librarys(server, penguins_model, records):
    sent = [ODD, *records]
    answer = server.http.post("/log_prob", json={"records": sent, "alpha": 0.2}).json()

    expected = penguins_model.score(sent, alpha=0.2).to_dicts()
    assert answer == about({"model": "penguins", "version": 1, "results": expected})
    assert answer["results"][0]["unseen"] == ["species"]
    api.LogProbAnswer.model_validate(answer)


@pytest.mark.parametrize("as_csv", [False, True])
def test_reasons_quote_a_new_label_as_it_was_sent(server, penguins_model, as_csv):
    sent = [ODD | {"species": "Gentoo"}, ODD]
    csv = {"content": pl.DataFrame(sent).write_csv(), "headers": {"Content-Type": api.CSV}}
    answer = server.http.post("/log_prob?explain=true", **(csv if as_csv else {"json": {"records": sent}}))

    odd, new = (result["reasons"] for result in answer.json()["results"])
    assert odd == about(penguins_model.score_cells(penguins_model.parse(sent), explain=True).reasons[0])
    assert ("species", "Emperor") in [(reason["column"], reason["value"]) for reason in new]


def test_conditionals_are_the_librarys(server, penguins_model):
    sent = [{"species": "Gentoo", "body_mass_g": 5400}, {}]
    question = {"targets": ["body_mass_g", "sex"], "quantiles": [0.5], "event": {"island": {"in": ["Dream"]}}}
    answer = server.http.post("/conditional", json={"records": sent, **question}).json()

    assert answer["exact"] is all(result["exact"] for result in answer["results"])
    assert answer["results"] == about(
        penguins_model.condition_cells(penguins_model.parse(sent), Question(**question))
    )


def test_samples_are_the_librarys_and_can_be_continued(server, penguins_model):
    body = {"seed": 7, "given": {"species": "Gentoo"}}
    expected = penguins_model.sample(8200, **body).to_dicts()

    assert server.http.post("/sample", json=body | {"n": 8200}).json()["records"] == expected
    assert (
        server.http.post("/sample", json=body | {"n": 8, "first_row": 8192}).json()["records"]
        == expected[-8:]
    )


def test_a_seed_gives_the_same_rows_under_load(server):
    def draw(server, **body):
        return server.http.post("/sample", json={"n": 20, **body}, headers=NO_STORE).json()["records"]

    first = draw(server, seed=7)
    with under_load(lambda: draw(server, n=50)):
        assert all(draw(server, seed=7) == first for _ in range(10))


def test_unseeded_samples_differ_and_name_their_seed(server):
    first, second = (server.http.post("/sample", json={"n": 5}) for _ in range(2))

    assert second.headers["x-cache"] == "miss"
    assert first.json()["records"] != second.json()["records"]
    assert server.http.post("/sample", json={"n": 5, "seed": first.json()["seed"]}).json() == first.json()


def test_a_record_scores_the_same_alone_among_outliers_and_from_the_cache(server, records, transport):
    body = {"records": [records[11 + (transport == "express")]]}
    alone, cached = (server.http.post("/log_prob", json=body) for _ in range(2))
    among = server.http.post("/log_prob", json={"records": [*body["records"], *[{"body_mass_g": 1e9}] * 999]})

    assert (alone.headers["x-cache"], cached.headers["x-cache"]) == ("miss", "hit")
    assert cached.content == alone.content
    assert among.json()["results"][0] == about(alone.json()["results"][0])
    assert server.http.post("/log_prob", json=body, headers=NO_STORE).headers["x-cache"] == "miss"


@pytest.mark.parametrize("format", FORMATS)
def test_tables_go_in_and_out(server, penguins, penguins_model, format):
    headers = {"Content-Type": FORMATS[format], "Accept": f"application/json;q=0.5, {FORMATS[format]}"}
    shuffled = penguins.select(reversed(penguins.columns))
    response = server.http.post(
        "/log_prob?model=penguins@1&alpha=0.3", content=to_bytes(shuffled, format), headers=headers
    )

    expected = penguins_model.score(penguins, alpha=0.3)
    scores = read_bytes(response.content, format)
    assert (response.headers["content-type"], response.headers["x-version"]) == (FORMATS[format], "1")
    assert scores["log_prob"].cast(float).to_list() == about(expected["log_prob"].to_list())
    assert scores["anomaly"].cast(str).equals(expected["anomaly"].cast(str))


def test_a_sample_comes_as_a_table(server, penguins_model):
    response = server.http.post("/sample", json={"n": 300, "seed": 3}, headers={"Accept": api.PARQUET})

    assert (response.headers["x-seed"], response.headers["x-exact"]) == ("3", "true")
    assert_frame_equal(pl.read_parquet(response.content), penguins_model.sample(300, seed=3))


@pytest.mark.parametrize(
    ("dress", "headers"),
    [
        (gzip.compress, {"Content-Encoding": "gzip"}),
        (lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:]), {"Content-Encoding": "gzip"}),
        (zlib.compress, {"Content-Encoding": "deflate"}),
        (lambda text: b"\xef\xbb\xbf" + text, {"Content-Type": "application/json; charset=utf-8"}),
        (bytes, {"Content-Type": "application/x-www-form-urlencoded"}),
        (lambda text: text + b" " * 1_000_000, {}),
    ],
)
def test_json_is_read_as_clients_send_it(server, records, dress, headers):
    body = {"records": records * 2}
    response = server.http.post("/log_prob", content=dress(json.dumps(body).encode()), headers=headers)

    assert response.json() == about(server.http.post("/log_prob", json=body).json())


@pytest.mark.parametrize("as_csv", [False, True])
def test_the_most_unusual_rows_come_first_with_their_place(server, records, as_csv):
    sent = [*records[:300], records[0] | {"body_mass_g": 99000}, *records[300:]]
    csv = {"content": pl.DataFrame(sent).write_csv(), "headers": {"Content-Type": api.CSV}}
    answer = server.http.post("/unusual?top=3", **(csv if as_csv else {"json": {"records": sent}})).json()

    first, *_ = results = api.UnusualAnswer.model_validate(answer).results
    assert (answer["rows"], first.row, int(first.record["body_mass_g"])) == (len(sent), 300, 99000)
    assert first.reasons[0].column == "body_mass_g"
    assert len(results) == 3
    assert results == sorted(results, key=lambda result: -result.risk)


def test_look_alikes_make_one_entry(server, records):
    sent = [*records, *(records[0] | {"body_mass_g": 99000 + row} for row in range(6))]
    first, second = server.http.post("/unusual?top=2", json={"records": sent}).json()["results"]

    assert first["row"] >= len(records) > second["row"]
    assert first["look_alikes"] == 5


def test_unusual_records_score_the_same_when_sent_back(server, penguins):
    text = penguins.rename(str.upper).write_csv(separator=";", decimal_comma=True)
    results = server.http.post("/unusual?top=4", content=text, headers={"Content-Type": api.CSV}).json()[
        "results"
    ]

    again = server.http.post("/log_prob", json={"records": [result["record"] for result in results]}).json()
    assert [score["risk"] for score in again["results"]] == about([result["risk"] for result in results])


def test_a_workbook_is_read_and_its_extra_columns_are_named(server, penguins, penguins_model):
    body, headers = (
        to_bytes(penguins.with_columns(**{"Prüfer": pl.lit("A")}), "xlsx"),
        {"Content-Type": api.XLSX},
    )
    scored, unusual = (
        server.http.post(path, content=body, headers=headers).json() for path in ("/log_prob", "/unusual")
    )
    table = server.http.post("/log_prob", content=body, headers=headers | {"Accept": api.CSV})

    assert [score["log_prob"] for score in scored["results"]] == about(
        penguins_model.log_prob(penguins).to_list()
    )
    assert scored["extra_columns"] == unusual["extra_columns"] == ["Prüfer"]
    assert json.loads(table.headers["x-extra-columns"]) == ["Prüfer"]


@pytest.mark.parametrize("path", ["/log_prob", "/conditional"])
def test_a_large_answer_is_joined_from_its_slices(server, records, path):
    more = (
        {"explain": True}
        if path == "/log_prob"
        else {"targets": ["body_mass_g"], "quantiles": [n / 100 for n in range(1, 100)]}
    )
    few, many = (server.http.post(path, json={"records": records[:5] * n, **more}).json() for n in (1, 600))

    assert many["results"][-5:] == about(few["results"])
    assert len(many["results"]) == 3000


@pytest.mark.parametrize(
    ("path", "more"), [("/log_prob", {}), ("/unusual", {}), ("/conditional", {"targets": ["sex"]})]
)
def test_no_records_give_no_results(server, path, more):
    assert server.http.post(path, json={"records": [], **more}).json()["results"] == []


def test_one_bad_request_fails_alone_in_its_batch(server, penguins_model, records):
    requests = [("/log_prob", {"records": [record]}) for record in records[:31]]
    requests.insert(13, ("/log_prob", {"records": [records[0], {"body_mass_g": "heavy"}]}))

    replies = at_once(server, requests)

    status, refused = replies.pop(13)
    assert (status, refused["detail"][0]["loc"]) == (422, ["body", "records", 1, "body_mass_g"])
    scores = [answer["results"][0]["log_prob"] for _, answer in replies]
    assert scores == about(penguins_model.log_prob(records[:31]).to_list())


def test_concurrent_requests_match_the_same_sent_one_by_one(server, records):
    requests = []
    for index, size in enumerate([1, 1, 2, 7, 7, 40, 300]):
        some = records[index : index + size]
        given = [{}, {"sex": "female"}, {"body_mass_g": {"min": 4000}}][index % 3]
        requests += [
            ("/log_prob", {"records": some, "alpha": [0.01, 0.5][index % 2], "explain": size == 7}),
            ("/conditional", {"records": some, "targets": [["sex"], ["body_mass_g", "island"]][index % 2]}),
            ("/sample", {"n": size, "seed": index, "given": given}),
            ("/sample", {"n": size, "seed": index + 100, "given": given}),
        ]

    one_by_one = [(200, server.http.post(path, json=body).json()) for path, body in requests]
    assert at_once(server, requests) == about(one_by_one)


def test_models_are_listed_and_described(server, penguins):
    listing = {"name": "penguins", "versions": [1], "aliases": {"live": 1}}
    assert server.http.get("/models").json() == {"models": [listing], "default": "penguins"}

    model = server.http.get("/models/penguins@live").json()
    assert [column["name"] for column in model["columns"]] == penguins.columns
    assert server.http.post("/log_prob", json={"records": [model["example"]]}).is_success


@pytest.mark.parametrize("model", ["emperors", "penguins@2", "penguins@beta", "..", "../models/penguins", ""])
def test_an_unknown_model_is_404(server, model):
    assert problem(server.http.post("/sample", json={"model": model}), 404)["type"] == "not_found"

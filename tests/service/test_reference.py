"""The OpenAPI document is true, and the pages need nothing from outside."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_pages_load_only_from_this_server(server, page):
    html = server.http.get(page).text
    assets = [link for link in re.findall(r'(?:src|href)="([^"#]+)"', html) if not link.startswith("data:")]

    assert "://" not in html
    assert len(assets) >= 2
    assert not any(asset.startswith("/") for asset in assets)  # A proxy may add a prefix.
    assert all(server.http.get(asset).is_success for asset in assets)


def test_the_playground_has_a_strict_policy(server):
    assert server.http.get("/").headers["content-security-policy"].startswith("default-src 'self';")


@pytest.mark.usefixtures("transport")
def test_every_prefilled_request_works(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}

    assert len(posts) >= 4
    for path, post in posts.items():
        query = {p["name"]: p["schema"]["default"] for p in post["parameters"] if p["schema"].get("default")}
        example = post["requestBody"]["content"]["application/json"]["example"]
        assert server.http.post(path, params=query, json=example).status_code == 200


def test_the_document_names_no_column_to_a_caller_who_may_not_ask(server):
    assert "flipper" in server.http.get("/openapi.json").text
    assert "flipper" not in server.http.get("/openapi.json", headers={"Host": "example.org"}).text


@pytest.fixture(scope="module")
def api(server):
    return schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())


def steer(case, column):
    """Random text never names a model or a column, so this puts real names in its place."""

    def renamed(values):
        return {column(): value for value in values.values()} if isinstance(values, dict) else values

    if case.path_parameters:
        case.path_parameters["model"] = "penguins"
    (case.query or {}).pop("model", None)
    if isinstance(body := case.body, dict):
        body.pop("model", None)
        body |= {key: renamed(body[key]) for key in ("given", "event") if key in body}
        for key, change in {"records": renamed, "targets": lambda _: column()}.items():
            if isinstance(body.get(key), list):
                body[key] = [change(item) for item in body[key]]


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("path", ["/log_prob", "/unusual", "/conditional", "/sample"])
def test_no_call_breaks_the_document(server, api, penguins, path, mode):
    @given(api[path]["POST"].as_strategy(generation_mode=mode), st.randoms(use_true_random=True))
    @settings(
        max_examples=25,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def check(case, random):
        if random.random() < 0.8:
            steer(case, lambda: random.choice(penguins.columns))
        case.call_and_validate(server.url, checks=CHECKS)

    check()


@pytest.mark.parametrize("model", ["penguins", "emperors"])
def test_no_other_route_breaks_the_document(server, api, model):
    for path in (path for path in api if "get" in list(api[path])):
        case = api[path]["GET"].Case(path_parameters={"model": model} if "{model}" in path else None)
        case.call_and_validate(server.url, checks=CHECKS)

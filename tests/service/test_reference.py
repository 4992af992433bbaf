"""The OpenAPI document is true, and the pages need nothing from outside."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, settings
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
    assert all(server.http.get(asset).is_success for asset in assets)


def test_the_playground_has_a_strict_policy(server):
    assert server.http.get("/").headers["content-security-policy"].startswith("default-src 'self';")


@pytest.fixture
def api(server, penguins):
    """Random text never names a model or a column, so most requests are steered to real ones."""
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    schema.config.update(base_url=server.url)
    names = st.sampled_from(penguins.columns)

    @schema.hook
    def flatmap_case(_, case):
        return st.data().map(
            lambda data: _steered(case, lambda: data.draw(names)) if data.draw(st.integers(0, 4)) else case
        )

    return schema


def _steered(case, name):
    def renamed(values):
        return {name(): value for value in values.values()} if isinstance(values, dict) else values

    if case.path_parameters:
        case.path_parameters["model"] = "penguins"
    (case.query or {}).pop("model", None)
    if isinstance(body := case.body, dict):
        body.pop("model", None)
        body |= {key: renamed(body[key]) for key in ("given", "event") if key in body}
        for key, change in {"records": renamed, "targets": lambda _: name()}.items():
            if isinstance(body.get(key), list):
                body[key] = [change(item) for item in body[key]]
    return case


schema = schemathesis.pytest.from_fixture("api")


@schema.parametrize()
@settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
def test_no_request_breaks_the_document(case):
    case.call_and_validate(checks=CHECKS)

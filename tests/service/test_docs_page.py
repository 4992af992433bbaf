"""The API reference in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from densor.service.runtime.calls import CALLS
from tests.servers import running


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_every_call_works_as_it_is_prefilled_once_the_key_is_given(stocked):
    expect.set_options(timeout=60_000)
    with running(stocked, api_keys="secret") as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill("secret")
        with page.expect_response("**/openapi.json"):
            page.get_by_role("button", name="Apply credentials").click()
        page.locator(".close-modal").click()

        for name in (path[1:] for path, calls in CALLS.items() if not calls["POST"].needs_events):
            operation = page.locator(f"#operations-calls-{name}")
            operation.locator(".opblock-summary-control").click()
            operation.get_by_role("button", name="Try it out").click()
            with page.expect_response(f"**/{name}*") as sent:
                operation.get_by_role("button", name="Execute").click()
            assert sent.value.status == 200, sent.value.text()

"""A real server, and a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from densor.registry.store import Registry
from tests.playground.actions import give_key
from tests.playground.awkward import KEY
from tests.servers import running


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or pytest.skip("needs chromium")


@pytest.fixture(scope="module")
def window(chromium):
    """Playwright holds the thread's event loop, which other tests need."""
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=chromium).new_context(timezone_id="Asia/Tokyo")
        window.set_default_timeout(60_000)
        window.new_page()  # It keeps the window open, which costs four times as much as a tab.
        yield window


@pytest.fixture(scope="session")
def registry(penguins_model, tmp_path_factory):
    """A test may add models, under names of its own."""
    registry = Registry(tmp_path_factory.mktemp("models"))
    registry.register("penguins", penguins_model)
    return registry


@pytest.fixture(scope="session")
def server(chromium, registry):
    with running(
        registry.root, api_keys=KEY, default_model="penguins", max_models=16, poll_seconds=0.25
    ) as server:
        yield server


@pytest.fixture
def blank_page(window):
    """Fails its test on a script error, a breach of the content policy, or a request to another host."""
    faults, page = [], window.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: "http://127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    for tab in window.pages[1:]:
        tab.close()
    assert faults == []


@pytest.fixture
def locked_page(blank_page, server):
    blank_page.goto(server.url)
    return blank_page


@pytest.fixture
def page(locked_page):
    give_key(locked_page)
    expect(locked_page.locator("#risk")).to_be_visible()
    return locked_page

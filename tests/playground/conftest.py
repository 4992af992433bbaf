"""A real server with three models, and a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from densor.registry.store import Registry
from densor.schemas.options import TrainOptions
from densor.training.fit import fit
from tests.playground.awkward import KEY, awkward_table
from tests.servers import running

QUICK = {"architecture": {"width": 16, "depth": 1, "trunk": 16}, "schedule": {"steps": 30}}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server(browser, penguins_model, tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("models"))
    images = np.random.default_rng(0).integers(0, 256, (300, 4, 2), dtype=np.uint8)
    registry.register("penguins", penguins_model)
    registry.register("awkward", fit(awkward_table(), TrainOptions(recipe=QUICK)))
    registry.register("images", fit(images, TrainOptions(family="nits-conv", recipe=QUICK)))
    with running(registry.root, api_keys=KEY, default_model="penguins") as server:
        yield server


@pytest.fixture
def locked_page(browser, server):
    """Fails its test on a script error, a breach of the content policy, or a request to another host."""
    faults = []
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: server.url in request.url or faults.append(request.url))
        page.goto(server.url)
        yield page
    assert faults == []


@pytest.fixture
def page(locked_page):
    locked_page.get_by_label("API key").fill(KEY)
    locked_page.keyboard.press("Enter")
    expect(locked_page.locator("#risk")).to_be_visible()
    return locked_page

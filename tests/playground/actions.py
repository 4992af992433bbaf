"""What a person does on the page."""

import os
import subprocess

from playwright.sync_api import expect

from tests.playground.awkward import KEY

GENTOO = {"species": "Gentoo", "island": "Biscoe", "flipper_length_mm": 216, "body_mass_g": 5100}


def field(page, name):
    return page.locator("#editor").get_by_label(name, exact=True)


def enter(page, record):
    """Leaves every other field unknown."""
    for name in page.locator("#editor .caption label").all_inner_texts():
        control = field(page, name)
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=record.get(name, "(unknown)"))
        else:
            control.fill(str(record.get(name, "")))


def menu(page):
    return page.get_by_label("Model", exact=True)


def choose(page, name, version=1):
    menu(page).select_option(f"{name}@{version}")
    settled(page, "#score", f"{name}@{version}")


def plot(page, name):
    page.get_by_label("Column to plot").select_option(label=name)
    settled(page, "#distribution", f'"targets":["{name}"]')


def give_key(page, key=KEY):
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.insert_text(key)
    page.keyboard.press("Enter")


def settled(page, card, text):
    """Waits for the answer to the request that holds `text`."""
    expect(page.locator(f"{card} pre")).to_contain_text(text)
    expect(page.locator(f"{card} .outcome")).to_have_attribute("aria-busy", "false")


def run_curl(page, card, folder):
    command = page.locator(f"{card} pre").inner_text()
    environment = {"PATH": os.environ["PATH"], "DENSOR_API_KEY": KEY}
    return subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True).stdout


def add_condition(page, column, operator, value):
    page.get_by_role("button", name="Add a condition").click()
    row = page.locator(".condition").last
    row.get_by_label("Column").select_option(label=column)
    row.get_by_label("Condition").select_option(label=operator)
    control = row.get_by_label("Value")
    control.select_option(label=value) if isinstance(value, str) else control.fill(str(value))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.path()


def download_samples(page):
    press(page, "Draw samples")
    return download(page, "Download CSV")


def upload(page, path):
    page.locator("#file").set_input_files(path)
    settled(page, "#upload", path.name)

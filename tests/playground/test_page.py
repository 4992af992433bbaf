"""The page as a whole: what it says of the model, and where it works."""

import json
import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import expect

from benchmarks.drill import NGINX
from tests.playground.actions import (
    choose,
    download,
    download_samples,
    give_key,
    press,
    run_curl,
    settled,
    upload,
)
from tests.servers import free_port, listening


def test_drift_counts_traffic_but_no_trial(page, server, registry, penguins_model, penguins):
    registry.register("watched", penguins_model)
    choose(page, "watched")
    press(page, "Refresh")
    settled(page, "#drift", "watched@1")
    expect(page.locator("#drift")).to_contain_text("watched@1 has scored nothing in the last hour")
    partial = {"model": "watched", "records": [{"year": 2008}, {"sex": "male"}]}
    server.http.post("/log_prob", json=partial).raise_for_status()
    press(page, "Refresh")
    expect(page.locator("#drift .verdict")).to_contain_text("Too few to tell2 records")
    assert 'densor_drifted{model="watched",version="1"} 0' in server.http.get("/metrics").text
    records = penguins.with_columns(pl.col("body_mass_g") * 2).to_dicts()
    server.http.post("/log_prob", json={"model": "watched", "records": records}).raise_for_status()
    press(page, "Refresh")
    expect(page.locator("#drift .verdict")).to_contain_text(re.compile("Drifted346.*Moved: body_mass_g"))


def tab_to(page, control):
    for _ in range(200):
        if control.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard cannot reach {control}")


def test_the_keyboard_alone_will_do_on_a_narrow_screen(page, penguins, tmp_path):
    def use(role, name):
        tab_to(page, page.get_by_role(role, name=name).first)
        page.keyboard.press("Enter")

    page.set_viewport_size({"width": 340, "height": 700})
    link = page.url
    use("link", "File")
    tab_to(page, page.locator("#file"))
    penguins.write_csv(tmp_path / "birds.csv")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space", delay=200)
    chooser.value.set_files(tmp_path / "birds.csv")
    use("button", "Fraud: row")
    with page.expect_download():
        use("button", "Download with labels")
    use("button", "Draw samples")
    expect(page.locator("#samples tbody tr")).to_have_count(10)
    assert page.url == link
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert page.locator("#upload .scroll").evaluate("queue => queue.scrollWidth <= queue.clientWidth")


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_it_works_behind_nginx_under_a_path_prefix(blank_page, server, penguins, tmp_path):
    page, port, answers = blank_page, free_port(), []
    site = f"""server {{
        listen 127.0.0.1:{port}; access_log off; client_body_buffer_size 1m;
        location /risk/densor/ {{ proxy_pass http://densor/; proxy_buffering off; }}
        location / {{ return 404; }}
    }}"""
    config = NGINX.format(folder=tmp_path, servers=f"server 127.0.0.1:{server.port};", site=site)
    (tmp_path / "nginx.conf").write_text(config)
    penguins.write_csv(tmp_path / "birds.csv")
    with listening(["nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"], port) as proxy:
        page.on("response", lambda response: answers.append(response))
        page.goto(f"{proxy.url}/risk/densor#model=penguins&record=%7B%22year%22:2008%7D")
        give_key(page)
        settled(page, "#score", '[{"year":2008}]')
        assert json.loads(run_curl(page, "#score", tmp_path))["model"] == "penguins"
        upload(page, tmp_path / "birds.csv")
        assert pl.read_csv(download(page, "Download with labels")).height == 344
        assert pl.read_csv(download_samples(page)).height == 100
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/log_prob").first).to_be_visible()
    assert [answer.url for answer in answers if answer.status >= 400 and answer.status != 401] == []

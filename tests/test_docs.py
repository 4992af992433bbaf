"""The manual's examples run, each page from top to bottom, and its links lead somewhere.

A page's `python` blocks run, as do the `densor` and `curl` commands in its `sh` blocks, with short training
and few payments. What needs a database server, a bucket or a cluster is in `text` blocks.
"""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import pytest

import densor
from densor.cli.main import run
from densor.examples.payments import payments
from tests.servers import running

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TRAINING_SECONDS, PAYMENTS = 1, 2500


def examples(page):
    """Pairs of a program and its code."""
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            yield language, code
            continue
        for command in commands(code):
            if re.match(r"densor (?!serve|demo)", command):
                yield "densor", command
            elif command.startswith("curl ") and "127.0.0.1:8000" in command:
                yield "curl", command


def commands(code):
    """A command goes on over the next line after a backslash, or inside quotes."""
    command = ""
    for line in code.replace("\\\n", " ").splitlines(keepends=True):
        command += line
        try:
            shlex.split(command, comments=True)
        except ValueError:
            continue
        yield command
        command = ""


def run_densor(command):
    _, *arguments = shlex.split(command, comments=True)
    trains = arguments[0] in ("train", "scan")
    with pytest.raises(SystemExit) as exit:
        run([*arguments, "--max-time", str(TRAINING_SECONDS)] if trains else arguments)
    assert exit.value.code == 0, command


def run_curl(command):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    subprocess.run(command.replace("curl", "curl --fail-with-body --noproxy '*'", 1), shell=True, check=True)


@pytest.fixture
def clone(tmp_path, monkeypatch, penguins_model):
    """A folder like a clone in which the demo has run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr("densor.examples.payments.payments", partial(payments, rows=PAYMENTS))
    densor.save(penguins_model, "penguins")
    for folder in ("app", "models/recipes"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    return tmp_path


@pytest.mark.filterwarnings("ignore::UserWarning:mlflow")
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, clone):
    names = {}
    with ExitStack() as stack:
        server = cache(lambda: stack.enter_context(running(clone / "models", default_model="penguins")))
        for program, code in examples(page):
            if "127.0.0.1:8000" in code:
                code = code.replace("127.0.0.1:8000", f"127.0.0.1:{server().port}")
            if program == "python":
                exec(re.sub(r"max_time=\d+", f"max_time={TRAINING_SECONDS}", code), names)
            else:
                {"densor": run_densor, "curl": run_curl}[program](code)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []

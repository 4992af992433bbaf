"""`densor demo`."""

import json
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from densor.cli.options import DEFAULT_REGISTRY, PortOption, RegistryOption, only_given

if TYPE_CHECKING:
    from densor.registry.store import Registry

MODEL = "penguins"

EXAMPLES: dict[str, dict[str, Any]] = {
    MODEL: {},
    **{
        f"{MODEL}-{family}": {"family": family, "recipe": {"schedule": {"steps": 150}}}
        for family in ("nade", "rnade", "nits")
    },
}

REQUEST = {
    "model": MODEL,
    "records": [{"species": "Gentoo", "flipper_length_mm": 215, "body_mass_g": 2900}],
    "explain": True,
}


def demo(
    port: PortOption = None,
    no_serve: Annotated[bool, Option("--no-serve", help="Only train and register the examples.")] = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Train the bundled example if needed, serve it, and print a request to try."""
    from densor.registry.store import Registry
    from densor.schemas.settings import Settings
    from densor.schemas.validation import checked
    from densor.service import server

    settings = checked(Settings, registry=registry, default_model=MODEL, workers=1, **only_given(port=port))
    _register_examples(Registry(registry))
    if not no_serve:
        server.serve(settings, on_ready=partial(_invite, f"http://127.0.0.1:{settings.port}"))


def _register_examples(store: "Registry") -> None:
    from densor.cli.output import say
    from densor.cli.train import fit_with_progress
    from densor.examples import PENGUINS
    from densor.schemas.options import TrainOptions

    present = {listing.name for listing in store.list()}
    for name, options in EXAMPLES.items():
        if name not in present:
            say(f"Training {name} on the bundled table of 344 penguins.")
            store.register(name, fit_with_progress(PENGUINS, TrainOptions(**options)))


def _invite(url: str) -> None:
    from densor.cli.output import say

    say()
    say("Ready. Is a Gentoo penguin of 2,900 g unusual, and why? In another terminal:")
    say()
    say(f"  curl {url}/log_prob -H 'Content-Type: application/json' -d '{json.dumps(REQUEST)}'", "bold")
    say()
    say(f"The playground is at {url}/ and the API reference at {url}/docs. Ctrl-C stops the server.")

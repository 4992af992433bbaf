"""`densor demo`."""

import json
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densor.cli.options import DEFAULT_REGISTRY, DeviceOption, PortOption, RegistryOption, only_given
from densor.schemas.choices import Device, Family

if TYPE_CHECKING:
    from densor.model import Model
    from densor.registry.store import Registry

MODEL = "penguins"
OTHER_FAMILIES: tuple[Family, ...] = ("nade", "rnade", "nits")
HELD_OUT = 100

REQUEST = {
    "model": MODEL,
    "records": [{"species": "Gentoo", "flipper_length_mm": 215, "body_mass_g": 2900}],
    "explain": True,
}


def demo(
    port: PortOption = None,
    no_serve: Annotated[bool, Option("--no-serve", help="Only train and register the examples.")] = False,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Train the bundled example if needed, serve it, and print a request to try."""
    from densor.registry.store import Registry
    from densor.schemas.settings import Settings
    from densor.schemas.validation import checked
    from densor.service import server

    given = only_given(port=port, device=device, registry=registry)
    settings = checked(Settings, default_model=MODEL, workers=1, log_level="warning", **given)
    _register_examples(Registry(registry), device)
    if not no_serve:
        server.serve(settings, on_ready=partial(_invite, f"http://127.0.0.1:{settings.port}"))


def _register_examples(store: "Registry", device: Device) -> None:
    from densor.cli.output import say

    families = {MODEL: None, **{f"{MODEL}-{family}": family for family in OTHER_FAMILIES}}
    present = {listing.name for listing in store.list()}
    for name, family in families.items():
        if name not in present:
            say(f"Training {name} on the bundled table.")
            store.register(name, _train(family, device))


def _train(family: Family | None, device: Device) -> "Model":
    from densor.cli.train import fit_with_progress
    from densor.examples import PENGUINS
    from densor.schemas.options import Recipe, Schedule, TrainOptions
    from densor.tables.io.reading import read_table

    if family is None:
        return fit_with_progress(PENGUINS, TrainOptions(device=device))
    # Rows of their own to validate on spare these small models the cross-fitting.
    rows = read_table(PENGUINS).sample(fraction=1, shuffle=True, seed=0)
    options = TrainOptions(family=family, device=device, recipe=Recipe(schedule=Schedule(steps=150)))
    return fit_with_progress(rows.tail(-HELD_OUT), options, valid=rows.head(HELD_OUT))


def _invite(url: str) -> None:
    from densor.cli.output import say

    say()
    say("Ready. Is a Gentoo penguin of 2,900 g unusual, and why? In another terminal:")
    say()
    say(f"  curl {url}/log_prob -H 'Content-Type: application/json' -d '{json.dumps(REQUEST)}'", "bold")
    say()
    say(f"The playground is at {url}/ and the API reference at {url}/docs. Ctrl-C stops the server.")

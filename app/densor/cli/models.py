"""`densor models`: look at the registry and move its aliases."""

from typing import Annotated

from typer import Argument, Option, Typer

from densor.cli.options import DEFAULT_REGISTRY, ModelArgument, RegistryOption
from densor.schemas.errors import InputError

app = Typer(help="List, inspect, promote and remove versions.", no_args_is_help=True)

VersionArgument = Annotated[str, Argument(metavar="NAME@VERSION")]
AliasOption = Annotated[str, Option("--alias", help="The alias to move.")]


@app.command("list")
def list_models(registry: RegistryOption = DEFAULT_REGISTRY) -> None:
    """List every version with its aliases."""
    from densor.cli.summaries import show_registry
    from densor.registry.store import Registry

    show_registry(Registry(registry))


@app.command()
def show(model: ModelArgument, registry: RegistryOption = DEFAULT_REGISTRY) -> None:
    """Show a version's columns, options and training results."""
    from densor.cli.summaries import show_version
    from densor.registry.store import Registry

    show_version(Registry(registry).resolve(model))


@app.command()
def promote(
    version: VersionArgument,
    alias: AliasOption = "live",
    force: Annotated[bool, Option("--force", help="Even if it rejects records that work today.")] = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Point an alias at a version. Running servers follow."""
    from densor.cli.output import say
    from densor.registry.store import Registry

    stored = Registry(registry).promote(_explicit(version), alias, force)
    say(f"{stored.name}@{alias} is now {stored}.")


@app.command()
def rollback(
    name: Annotated[str, Argument(metavar="NAME")],
    alias: AliasOption = "live",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Undo the last promotion."""
    from densor.cli.output import say
    from densor.registry.store import Registry

    say(f"{name}@{alias} is now {Registry(registry).rollback(name, alias)}.")


@app.command()
def remove(
    version: VersionArgument,
    force: Annotated[bool, Option("--force", help="Even if an alias points at it.")] = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Delete a version for good."""
    from densor.cli.output import say
    from densor.registry.store import Registry

    Registry(registry).remove(_explicit(version), force)
    say(f"Removed {version}.")


def _explicit(version: str) -> str:
    """A bare name means the live version, which is never what someone changing the registry wants."""
    if "@" not in version:
        raise InputError(f"name a version, as in {version}@2; `densor models list` shows them")
    return version

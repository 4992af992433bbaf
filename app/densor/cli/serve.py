"""`densor serve`."""

from typing import Annotated

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DeviceOption,
    HistoryUrlOption,
    PortOption,
    RegistryOption,
    only_given,
)


def serve(
    host: Annotated[str | None, Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: PortOption = None,
    workers: Annotated[int | None, Option(help="Processes.  [default: what suits the cores]")] = None,
    redis_url: Annotated[str | None, Option(metavar="URL", help="Share the cache through Redis.")] = None,
    history_url: HistoryUrlOption = None,
    default_model: Annotated[
        str | None, Option(metavar="MODEL", help="Answers requests that name no model.")
    ] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Listen beyond loopback without API keys.")] = False,
    private_network: Annotated[
        bool,
        Option(
            "--private-network", help="The same, but answer no domain name: for a container behind a proxy."
        ),
    ] = False,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Serve every model in the registry over HTTP.

    Each option is also a variable, such as DENSOR_PORT. API keys come only from DENSOR_API_KEYS.
    """
    from densor.schemas.settings import Settings
    from densor.schemas.validation import checked
    from densor.service import server

    given = only_given(
        host=host,
        port=port,
        workers=workers,
        redis_url=redis_url,
        history_url=history_url,
        default_model=default_model,
        no_auth=no_auth or None,
        private_network=private_network or None,
    )
    server.serve(checked(Settings, device=device, registry=registry, **given))

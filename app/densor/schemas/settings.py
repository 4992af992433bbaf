"""Every option of the server. Each is also a variable: `redis_url` is `DENSOR_REDIS_URL`."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from densor.schemas.choices import Device


class Settings(BaseSettings):
    """Arguments win over variables, and an empty variable counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix="DENSOR_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    registry: str = "models"
    default_model: str | None = None
    device: Device = "auto"

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    workers: PositiveInt | None = None
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    no_auth: bool = False
    private_network: bool = False

    redis_url: str | None = Field(default=None, pattern=r"^(redis|rediss|unix)://", repr=False)
    cache_mb: NonNegativeInt = 8
    cache_seconds: PositiveInt = 3600

    history_dir: Path | None = None
    history_url: str | None = Field(default=None, pattern=r"^(redis|rediss|unix)://", repr=False)
    history_key: SecretStr | None = Field(default=None, min_length=16)

    max_body_mb: PositiveInt = 64
    max_records: PositiveInt = 100_000
    max_models: PositiveInt = 8
    queue_rows: PositiveInt = 100_000
    queue_mb: PositiveInt = 256
    deadline_seconds: PositiveFloat = 60

    poll_seconds: PositiveFloat | None = None
    drift_seconds: PositiveInt = 3600
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_at_commas(cls, keys: object) -> object:
        if not isinstance(keys, str):
            return keys
        if not (listed := keys.replace(",", " ").split()):
            raise ValueError("expected keys separated by commas")
        return listed

    @field_validator("registry", mode="before")
    @classmethod
    def _path_as_text(cls, registry: object) -> object:
        return os.fspath(registry) if isinstance(registry, os.PathLike) else registry

    @model_validator(mode="after")
    def _keep_history_apart(self) -> Self:
        if self.history_url and self.history_url == self.redis_url:
            raise ValueError("history needs a Redis of its own, since the cache's evicts what it holds")
        return self

    @property
    def registry_poll_seconds(self) -> float:
        """An object store bills each look."""
        return self.poll_seconds or (2.0 if "://" in self.registry else 0.25)

    @property
    def max_answer_bytes(self) -> int:
        """By default, the largest table that a request may stand for, as float64."""
        return 4 * self.max_body_bytes

    @property
    def max_body_bytes(self) -> int:
        return self.max_body_mb << 20

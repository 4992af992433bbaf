"""Opens the store that the settings name, with the secret that its identifiers are hashed with."""

import hashlib
import secrets
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from densor.history.stores.base import HistoryUnavailableError, Store
from densor.history.stores.redis import RedisStore
from densor.history.stores.sqlite import SqliteStore
from densor.schemas.settings import Settings


def open_store(settings: Settings) -> tuple[Store, bytes]:
    folder = _folder(settings)
    try:
        if not (settings.history_url and settings.history_key):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        key = settings.history_key.get_secret_value() if settings.history_key else _own_key(folder / "key")
    except OSError as error:
        raise HistoryUnavailableError(
            f"history cannot be kept in its folder ({error.strerror}); set DENSOR_HISTORY_DIR"
        ) from error
    store = RedisStore(settings.history_url) if settings.history_url else SqliteStore(folder / "events.db")
    secret = hashlib.blake2b(key.encode()).digest()
    # With another key every entity would look new, and nothing would say so.
    if store.claim(fingerprint := hashlib.sha256(secret).digest()) != fingerprint:
        raise HistoryUnavailableError(
            "the history store was written with another key; set DENSOR_HISTORY_KEY to it"
        )
    return store, secret


def _folder(settings: Settings) -> Path:
    if settings.history_dir:
        return settings.history_dir
    if "://" not in settings.registry:
        return Path(settings.registry) / ".history"
    return user_state_path("densor") / hashlib.sha256(settings.registry.encode()).hexdigest()[:16]


def _own_key(path: Path) -> str:
    """The first process to ask makes it. A link appears whole or not at all."""
    if not path.exists():
        draft = path.with_name(f"key-{secrets.token_hex(4)}")
        draft.touch(0o600)
        draft.write_text(secrets.token_urlsafe(32))
        with suppress(FileExistsError):
            path.hardlink_to(draft)
        draft.unlink()
    return path.read_text()

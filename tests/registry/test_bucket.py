"""What can go wrong only in an object store."""

import itertools
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from densor.registry.store import Registry, RegistryUnavailableError
from densor.schemas.errors import RegistryError
from densor.tables.io import s3
from densor.tables.io.s3 import S3Path
from tests.registry.interrupt import CHANGES
from tests.registry.test_crashes import AFTER, BEFORE, state_of

WRITES = ("put_object", "delete_object")


@pytest.fixture
def registry(bucket, penguins_model):
    registry = Registry(f"{bucket}/models")
    for promote in (False, True, False):
        registry.register("penguins", penguins_model, promote)
    return registry


def on_writes(patch, fault):
    """`fault(send, arguments)` stands between the registry and the store."""
    request = S3Path.request

    def faulty(path, operation, *patience, **arguments):
        def send(**arguments):
            return request(path, operation, *patience, **arguments)

        return fault(send, arguments) if operation in WRITES else send(**arguments)

    patch.setattr(S3Path, "request", faulty)


class KilledError(BaseException):
    pass


def dying_after(writes):
    count = itertools.count()

    def fault(send, arguments):
        if next(count) >= writes:
            raise KilledError
        return send(**arguments)

    return fault


@pytest.mark.parametrize("change", AFTER)
def test_a_killed_change_happens_wholly_or_not_at_all(registry, penguins_model, change):
    for writes in itertools.count():
        with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
            on_writes(patch, dying_after(writes))
            CHANGES[change](registry, penguins_model)
        if (state := state_of(registry)) != BEFORE:
            break

    # Each killed trainer has used up a number.
    newest = {name: max(versions) for name, (versions, _) in state.items()}
    expected = {
        "first": BEFORE | {"new": ([newest.get("new")], {"live": newest.get("new")})},
        "train": {"penguins": ([1, 2, 3, newest["penguins"]], {"live": newest["penguins"]})},
    }
    assert writes > 0 and state == (AFTER | expected)[change]


def test_a_write_that_is_sent_twice_counts_once(registry, monkeypatch):
    registry.promote("penguins@3")
    on_writes(monkeypatch, lambda send, arguments: [send(**arguments) for _ in range(2)])

    assert registry.rollback("penguins").version == 2


@pytest.mark.parametrize("condition", ["IfMatch", "IfNoneMatch"])
def test_a_store_that_ignores_conditions_is_refused(registry, penguins_model, monkeypatch, condition):
    on_writes(
        monkeypatch, lambda send, arguments: send(**{k: v for k, v in arguments.items() if k != condition})
    )

    with pytest.raises(RegistryError, match="ignores conditional writes"):
        registry.register("penguins", penguins_model)
    assert state_of(registry) == BEFORE


def test_a_frozen_store_is_an_outage_and_not_damage(registry, store, monkeypatch):
    stored = registry.resolve("penguins")
    with monkeypatch.context() as patch:
        patch.setattr(s3, "BRIEF", s3.Patience(0.1, 1))
        store.process.send_signal(signal.SIGSTOP)
        try:
            for use in (registry.names, stored.verify, lambda: registry.promote("penguins@3")):
                with pytest.raises(RegistryUnavailableError, match="timeout"):
                    use()
        finally:
            store.process.send_signal(signal.SIGCONT)

    assert state_of(registry) == BEFORE


def test_a_missing_bucket_or_a_wrong_key_is_not_an_empty_registry(bucket, monkeypatch):
    with pytest.raises(RegistryUnavailableError, match="bucket does not exist"):
        Registry("s3://absent/models").resolve("penguins")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(RegistryUnavailableError, match="signature"):
        Registry(bucket).names()


def test_a_folder_copied_to_a_bucket_is_the_same_registry(tmp_path, bucket, penguins_model):
    Registry(tmp_path).register("penguins", penguins_model)
    copy = Registry(Path(bucket))  # `Path` leaves one slash of the two.
    for path in tmp_path.rglob("*.*"):
        (copy.root / path.relative_to(tmp_path).as_posix()).write_bytes(path.read_bytes())

    assert copy.resolve("penguins").digest == Registry(tmp_path).resolve("penguins").digest
    assert copy.register("penguins", penguins_model).version == 2

"""The fuzzer's targets hold on their seeds, on what it has found, and on a few seeded mutations."""

import random

import pytest

from tests.fuzz import targets

FOUND = {
    targets.cell: [b"\x002024-02-29 14:6:19", b"\x012024-03-03T01:02:\r03"],
}


def mutated(data, rng):
    start, length = rng.randrange(1, len(data)), rng.randrange(3)
    return (
        data[:start] + rng.choice([b"", b"0", b"-", b'"', b"\r\n", rng.randbytes(2)]) + data[start + length :]
    )


@pytest.mark.parametrize("name", ["stream", "body", "upload", "cell"])
def test_no_input_causes_a_fault(name):
    target, rng = getattr(targets, name), random.Random(0)
    seeds = targets.seeds()[target]
    for data in [*seeds, *FOUND.get(target, []), *(mutated(rng.choice(seeds), rng) for _ in range(150))]:
        target(data)

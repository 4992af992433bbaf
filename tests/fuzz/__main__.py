"""python -m tests.fuzz {stream,body,upload,cell} [SECONDS]

Coverage-guided fuzzing with atheris, under a cap on memory and on each input's time. The corpus and any
failing input are kept in build/fuzz. Once the fault is fixed, add that input to test_targets.py.
"""

import json
import logging
import random
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["densor"], exclude=["densor.density", "densor.engine"]):
    from tests.fuzz import targets

MOST_MB, MOST_SECONDS = 2000, 20


ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1,
        2,
        0.5,
        1e-320,
        1e308,
        -1e308,
        2**31,
        2**63,
        2**70,
        "",
        " ",
        "nan",
        "\x00",
        "==",
        "!=",
    ),
    *([], {}, [[]], [None], [0], [1, 0], {"min": 1e308}, {"max": "0001-01-01"}, {"in": [None]}, "9999-12-31"),
    *("amount", "due", "item", "ordered", "order", "BYTES", "BOOL", "INT8", "UINT64", "FP16", "item 1"),
]


def mutate_json(data: bytes, most_bytes: int, seed: int) -> bytes:
    """Mostly changes a value or a key, since changing a byte seldom leaves JSON."""
    rng, (text, *rest) = random.Random(seed), data[1:].partition(b"\0")

    def changed(node):
        keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
        if not keys or rng.random() < 0.15:
            return rng.choice([*ODD_VALUES, [node, node]])
        key = rng.choice(keys)
        if isinstance(node, dict) and rng.random() < 0.2:
            node[str(rng.choice(ODD_VALUES))] = node.pop(key)
        else:
            node[key] = changed(node[key])
        return node

    with suppress(ValueError):
        if rng.random() < 0.9:
            return b"".join([data[:1], json.dumps(changed(json.loads(text))).encode(), *rest])[:most_bytes]
    return atheris.Mutate(data, most_bytes)


def main(name: str, seconds: str = "300") -> None:
    target, corpus = getattr(targets, name), Path("build/fuzz") / name
    corpus.mkdir(parents=True, exist_ok=True)
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    for index, seed in enumerate(targets.seeds()[target]):
        (corpus / f"seed-{index}").write_bytes(seed)
        target(seed)
    limits = [f"-rss_limit_mb={MOST_MB}", f"-timeout={MOST_SECONDS}", f"-max_total_time={seconds}"]
    mutator = {"custom_mutator": mutate_json} if target is targets.body else {}
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *limits], target, **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

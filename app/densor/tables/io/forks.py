"""polars' threads do not survive a fork, and a forked process would wait for them for ever."""

import os

from densor.schemas.errors import DensorError

_first_user: int | None = None


def check_not_forked() -> None:
    """Call it before work that needs those threads."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid():
        raise DensorError(
            "a forked process cannot read a table once its parent has read one; "
            'start processes with multiprocessing.get_context("spawn"), or use joblib'
        )

"""Refusals that are no fault of a request's content."""


class OverloadedError(Exception):
    """There is no room for the request just now."""

    def __str__(self) -> str:
        return "the queue is full; try again shortly"


class NotReadyError(Exception):
    """The model cannot be had just now."""


class DeadlineError(Exception):
    """The request's time is up."""

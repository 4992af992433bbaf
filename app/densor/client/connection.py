"""HTTP calls that wait when the server is busy, and raise the errors that a local model would."""

import time
from typing import Any

import httpx

from densor.schemas.errors import DensorError, InputError, NotFoundError, TooLargeError

_BUSY = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.SERVICE_UNAVAILABLE)


class ServerError(DensorError):
    """The server is out of reach, refused the key, or stayed busy. `status` is None if it never answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._patience = timeout

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        give_up = time.monotonic() + self._patience
        while True:
            try:
                response = self.http.request(method, path, **request)
            except httpx.TransportError as error:
                raise ServerError(f"no answer from {self.http.base_url.netloc.decode()}: {error}") from error
            if response.is_success:
                return response
            pause = _retry_after(response)
            if pause is None or time.monotonic() + pause > give_up:
                raise _error(response)
            time.sleep(pause)


def _retry_after(response: httpx.Response) -> int | None:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if response.status_code in _BUSY and seconds.isdecimal() else None


def _error(response: httpx.Response) -> DensorError:
    try:
        problem = response.json()["detail"][0]
        message, loc, type = problem["msg"], problem["loc"], problem["type"]
    except (ValueError, LookupError, TypeError):  # A proxy's own page.
        message, loc, type = response.reason_phrase, [], "http_error"
    match response.status_code:
        case httpx.codes.NOT_FOUND:
            return NotFoundError(message)
        case httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return TooLargeError(message, tuple(loc[1:]), type)
        case httpx.codes.UNPROCESSABLE_ENTITY:
            return InputError(message, tuple(loc[1:]), type)
        case status:
            return ServerError(f"the server answered {status}: {message}", status)

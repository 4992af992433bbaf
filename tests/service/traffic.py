"""Ways to send requests that an ordinary client does not offer."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

NO_STORE = {"Cache-Control": "no-store"}


def routed(path):
    """The path as it is sent. The `transport` fixture changes this."""
    return path


def encoded(path, body, cached=False):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    control = "" if cached else "Cache-Control: no-store\r\n"
    return (
        f"POST {routed(path)} HTTP/1.1\r\n{control}Content-Length: {len(content)}\r\n\r\n".encode() + content
    )


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=120)


def replies_on(connection, count):
    """The status and answer of each of the replies that are due."""
    replies = []
    with connection.makefile("rb") as file:
        for _ in range(count):
            while (status := int(file.readline().split()[1])) == 100:
                file.readline()
            headers = dict(line.lower().split(b":", 1) for line in iter(file.readline, b"\r\n"))
            replies.append((status, json.loads(file.read(int(headers[b"content-length"])))))
    return replies


def is_closed(connection):
    """Waits for the server to close it, and passes over whatever it sends first."""
    with suppress(ConnectionResetError):
        while connection.recv(1 << 20):
            pass
    return True


def reply_on(connection):
    return replies_on(connection, 1)[0]


@contextmanager
def paused(server):
    """What is sent inside the block reaches the server all at once."""
    process = server.family()[0]
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@contextmanager
def connections(server, count):
    """Connections that the server has already accepted."""
    with ExitStack() as stack:
        opened = [stack.enter_context(connect(server)) for _ in range(count)]
        for connection in opened:
            connection.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        for connection in opened:
            reply_on(connection)
        yield opened


def at_once(server, requests):
    """The status and answer of each (path, body), all of which arrive in the same instant."""
    with connections(server, len(requests)) as opened:
        with paused(server):
            for connection, request in zip(opened, requests, strict=True):
                connection.sendall(encoded(*request))
        return [reply_on(connection) for connection in opened]


@contextmanager
def under_load(ask, clients=3):
    """Calls `ask` over and over until the block ends, and collects what it returns."""
    done, results = threading.Event(), []

    def keep_asking():
        while not done.is_set():
            results.append(ask())

    with ThreadPoolExecutor(clients) as pool:
        askers = [pool.submit(keep_asking) for _ in range(clients)]
        try:
            yield results
        finally:
            done.set()
        for asker in askers:
            asker.result()


def about(value):
    """Equal to `value` up to float32 rounding, however it is nested."""
    if isinstance(value, dict):
        return {key: about(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(about, value))
    return pytest.approx(value, rel=1e-4, abs=1e-4) if isinstance(value, float) else value


def problem(response, status):
    """The first problem of a refusal, whose body must be strict JSON."""
    assert response.status_code == status, response.text[:500]
    assert response.headers["content-type"] == "application/json"
    first = json.loads(response.content, parse_constant=pytest.fail)["detail"][0]
    assert set(first) == {"loc", "msg", "type"}
    return first

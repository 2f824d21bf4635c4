"""The service over loopback, beside a FastAPI route that returns a constant list. It needs wrk."""

import http.client
import json
import os
import random
import re
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import ROOT, duration, print_table

USERS = 6040
QUERY = "/v1/recommendations?n=20&variety=0.4&reach=0.3&user="
SECONDS = 5
SCRIPT = f"""
requests = {{}}
init = function() for user = 1, {USERS} do requests[user] = wrk.format(nil, "{QUERY}" .. user) end end
request = function() return requests[math.random({USERS})] end
"""


def constant_app() -> Any:
    """The yardstick. One route returns the list as FastAPI's guide would, and one as bytes made once."""
    from fastapi import FastAPI, Response

    app = FastAPI()
    reply = {
        "items": [{"item": k, "title": f"Film {k} (1999)", "rank": k, "score": 1 / k} for k in range(1, 21)]
    }
    body = json.dumps(reply).encode()

    @app.get("/v1/recommendations")
    async def recommendations(user: str, n: int = 20, variety: float = 0, reach: float = 0):
        return Response(body, media_type="application/json") if "AS_BYTES" in os.environ else reply

    @app.get("/readyz")
    async def readyz():
        return {}

    return app


@contextmanager
def running(command: list[Any], **variables: str) -> Iterator[int]:
    """The port of a server, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", *map(str, command), "--port", str(port)]
    with subprocess.Popen(
        arguments, cwd=ROOT, env=os.environ | variables, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    raise SystemExit(f"{' '.join(arguments)} failed")
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def _is_ready(port: int) -> bool:
    with suppress(OSError), connected(port) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def connected(port: int) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30))


def ask(connection: http.client.HTTPConnection, path: str, body: Any = None) -> bytes:
    method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
    connection.request(method, path, text, {"content-type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise SystemExit(f"{path}: {response.status} {reply!r}")
    return reply


def throughput(port: int, folder: Path) -> float:
    """Requests a second for random users, from 16 connections."""
    (folder / "users.lua").write_text(SCRIPT)
    command = ["wrk", "-t1", "-c16", f"-d{SECONDS}s", "-s", folder / "users.lua", f"http://127.0.0.1:{port}"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


def paced(port: int, rate: float, seconds: float = 2 * SECONDS) -> np.ndarray:
    """Latencies at a steady rate. Each counts from when its request was due, so a stall hides nothing."""

    selector, idle, latencies = selectors.DefaultSelector(), [], []
    total, sent, start = int(rate * seconds), 0, time.perf_counter()
    while len(latencies) < total:
        while sent < total and (due := start + sent / rate) <= time.perf_counter():
            # The oldest first, since the server closes a connection that stays idle.
            client = idle.pop(0) if idle else socket.create_connection(("127.0.0.1", port))
            client.sendall(
                f"GET {QUERY}{random.randint(1, USERS)} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode()
            )
            selector.register(client, selectors.EVENT_READ, (due, bytearray()))
            sent += 1
        for key, _ in selector.select(0):
            due, reply = key.data
            reply += key.fileobj.recv(65536)
            if reply.endswith(b'"}') and reply.startswith(b"HTTP/1.1 200"):
                latencies.append(time.perf_counter() - due)
                idle.append(selector.unregister(key.fileobj).fileobj)
            elif not reply.startswith(b"HTTP/1.1 200"):
                raise SystemExit(reply.decode())
        time.sleep(0.0001)
    for client in idle:
        client.close()
    return np.array(latencies)


def speed(model: Path, folder: Path) -> None:
    constant = ["uvicorn", "--factory", "benchmarks.service:constant_app", "--no-access-log"]
    with (
        running(["broaden", "serve", model, "--events", folder / "events.db"]) as port,
        running(constant) as usual,
        running(constant, AS_BYTES="1") as bare,
    ):
        rounds = [[throughput(each, folder) for each in (port, usual, bare)] for _ in range(3)]
        ours, *others = np.median(rounds, axis=0)
        latencies = paced(port, ours / 2)
    names = "returns a dict", "returns bytes made once"
    print_table(
        ["Constant route", "Its requests a second", "broaden's", "Share"],
        [
            [name, f"{rate:,.0f}", f"{ours:,.0f}", f"{ours / rate:.2f}"]
            for name, rate in zip(names, others, strict=True)
        ],
    )
    p50, p99 = np.percentile(latencies, [50, 99])
    row = [f"{ours / 2:,.0f}", duration(p50), duration(p99)]
    print_table(["Steady requests a second", "Median", "p99"], [row])


def run(data: Path) -> None:
    import broaden

    if not shutil.which("wrk"):
        raise SystemExit("the service benchmark needs wrk")
    with tempfile.TemporaryDirectory() as temporary:
        model = Path(temporary, "model.broaden")
        broaden.fit(data / "ml-1m/ratings.dat", items=data / "ml-1m/movies.dat").save(model)
        speed(model, Path(temporary))

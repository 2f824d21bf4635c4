"""The service over loopback, beside a FastAPI route that returns a constant list. It needs wrk."""

import http.client
import json
import os
import random
import re
import selectors
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import ROOT, duration, print_table, verdict

USERS = 6040
QUERY = "/v1/recommendations?n=20&variety=0.4&reach=0.3&user="
SECONDS = 5
VISITORS = 160_000
SOAK_SECONDS = int(os.environ.get("BROADEN_SOAK_SECONDS", 180))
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
def running(command: list[Any], **variables: str) -> Iterator[tuple[int, int]]:
    """The port and process id of a server, once it is ready."""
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
            yield port, server.pid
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


def throughput(port: int, folder: Path, seconds: int = SECONDS) -> float:
    """Requests a second for random users, from 16 connections."""
    (folder / "users.lua").write_text(SCRIPT)
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", folder / "users.lua", f"http://127.0.0.1:{port}"]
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


def speed(serve: Callable[..., Any], folder: Path) -> None:
    constant = ["uvicorn", "--factory", "benchmarks.service:constant_app", "--no-access-log"]
    with (
        serve() as (port, _),
        running(constant) as (usual, _),
        running(constant, AS_BYTES="1") as (bare, _),
    ):
        rounds = [[throughput(each, folder) for each in (port, usual, bare)] for _ in range(3)]
        ours, *others = np.median(rounds, axis=0)
        latencies = paced(port, ours / 2)
    names = "returns a dict", "returns bytes made once"
    print_table(
        ["Constant route", "Its requests a second", "broaden's", "Share", "Target"],
        [
            [name, f"{rate:,.0f}", f"{ours:,.0f}", f"{ours / rate:.2f}", verdict("0.4", ours >= 0.4 * rate)]
            for name, rate in zip(names, others, strict=True)
        ],
    )
    p50, p99 = np.percentile(latencies, [50, 99])
    row = [f"{ours / 2:,.0f}", duration(p50), duration(p99), verdict("10 ms", p99 < 0.01)]
    print_table(["Steady requests a second", "Median", "p99", "Target"], [row])


def routes(serve: Callable[..., Any], folder: Path) -> None:
    def candidates(count: int) -> dict[str, Any]:
        scored = [{"item": item, "score": 1 / item} for item in range(1, count + 1)]
        return {"candidates": scored, "variety": 0.4}

    def events(count: int) -> list[dict[str, Any]]:
        return [{"user": f"visitor{k}", "item": k + 1} for k in range(count)]

    requests = {
        "recommendations, both dials": (QUERY + "1",),
        "the same, explained": (QUERY + "1&explain=true",),
        "the same, with a filter and a cap": (QUERY + "1&where=genres!=Horror&cap=genres=5",),
        "a visitor's three items": (QUERY + "new&history=1&history=2&history=3",),
        "similar": ("/v1/similar?item=1&variety=0.4",),
        "search": ("/v1/search?q=sta",),
        "rerank, 100 candidates": ("/v1/rerank", candidates(100)),
        "rerank, 1,000 candidates": ("/v1/rerank", candidates(1000)),
        "1 event": ("/v1/events", events(1)),
        "1,000 events": ("/v1/events", events(1000)),
    }
    rows = []
    with serve() as (port, _), connected(port) as connection:
        for name, request in requests.items():
            times = []
            for _ in range(50):
                start = time.perf_counter()
                ask(connection, *request)
                times.append(time.perf_counter() - start)
            rows.append([name, duration(float(np.median(times)))])
    print_table(["Request", "Median round trip"], rows)


def soak(serve: Callable[..., Any], folder: Path) -> None:
    """Reads at full speed beside two clients that post events, and retry each tenth post."""

    def write(port: int, name: str, until: float) -> int:
        count = 0
        with connected(port) as connection:
            while time.time() < until:
                count += 1
                user = random.choice([random.randint(1, USERS), f"{name}{count}"])
                event = {"user": user, "item": random.randint(1, 3952), "id": f"{name}{count}"}
                for _ in range(1 + (count % 10 == 0)):
                    ask(connection, "/v1/events", [event])
        return count

    with serve() as (port, process), ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, port, name, time.time() + SOAK_SECONDS) for name in "ab"]
        rates, memory = [], []
        for _ in range(6):
            rates.append(throughput(port, folder, SOAK_SECONDS // 6))
            memory.append(_megabytes(process))
        posted = sum(writer.result() for writer in writers)
    with closing(sqlite3.connect(folder / "events.db")) as store:
        (stored,) = store.execute("SELECT count(*) FROM broaden_events").fetchone()
    print_table(
        ["Seconds", "Reads a second", "Events acknowledged", "Stored", "Memory at each sixth, MB"],
        [[SOAK_SECONDS, f"{np.mean(rates):,.0f}", f"{posted:,}", f"{stored:,}", ", ".join(memory)]],
    )


def visitors(serve: Callable[..., Any], folder: Path) -> None:
    """A stream of visitors who never return. Each posts two events and gets a list."""
    memory = {}
    with serve() as (port, process), connected(port) as connection:
        for count in range(0, VISITORS + 1, 25):
            if count % (VISITORS // 8) == 0:
                memory[f"{count:,}"] = _megabytes(process)
            names = [f"visitor{count + k}" for k in range(25)]
            ask(
                connection,
                "/v1/events",
                [{"user": one, "item": random.randint(1, 3952)} for one in 2 * names],
            )
            for name in names:
                ask(connection, QUERY + name)
    print_table(["Visitors so far", *memory], [["Memory, MB", *memory.values()]])


def _megabytes(process: int) -> str:
    size = subprocess.run(["ps", "-o", "rss=", "-p", str(process)], capture_output=True, check=True)
    return f"{int(size.stdout) / 1024:,.0f}"


JOBS = {"speed": speed, "routes": routes, "soak": soak, "visitors": visitors}


def run(data: Path, *jobs: str) -> None:
    import broaden

    if not shutil.which("wrk"):
        raise SystemExit("the service benchmark needs wrk")
    with tempfile.TemporaryDirectory() as temporary:
        model = Path(temporary, "model.broaden")
        broaden.fit(data / "ml-1m/ratings.dat", items=data / "ml-1m/movies.dat").save(model)
        for name in jobs or JOBS:
            folder = Path(temporary, name)
            folder.mkdir()
            JOBS[name](
                partial(running, ["broaden", "serve", model, "--events", folder / "events.db"]), folder
            )

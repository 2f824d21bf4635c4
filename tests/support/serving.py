"""Running the service in tests: in this process, or as a user would start it."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

PERIOD = 600
EVERY_STORE = pytest.mark.parametrize("events", ["sqlite", "postgres", "pgbouncer"], indirect=True)


class Clock:
    def __init__(self):
        self.now = 1_800_000_000 // PERIOD * PERIOD + 10.0

    def __call__(self):
        return self.now


@contextmanager
def in_process(model, events, arms=(), day=0, **options):
    """A client, with `.service` and `.clock`, which starts on `day`."""
    from starlette.testclient import TestClient

    from broaden.service.app import create_app
    from broaden.service.options import Options, parse_arm
    from broaden.service.service import Service

    clock = Clock()
    clock.now += day * 86400
    service = Service(Options(str(model), str(events), arms=tuple(map(parse_arm, arms)), **options), clock)
    with TestClient(create_app(service), "http://localhost") as client:
        client.service, client.clock = service, clock
        yield client


@contextmanager
def as_process(*arguments, **variables):
    """A client of `broaden ARGUMENTS` on a free loopback port, with `.process`, once it is ready."""
    command = [sys.executable, "-m", "broaden", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            said = ""
            while not (found := re.search(r"http://127\.0\.0\.1:\d+", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with httpx.Client(base_url=found[0], timeout=180, trust_env=False) as client:
                until(lambda: client.get("/readyz").status_code == 200, 180)
                client.process = process
                yield client
        finally:
            process.terminate()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def ask(client, user=None, **query):
    return ok(client.get("/v1/recommendations", params=query | ({} if user is None else {"user": user})))


def listed(client, user=None, **query):
    return [row["item"] for row in ask(client, user, **query)["items"]]


def post(client, *events):
    return ok(client.post("/v1/events", json=list(events)))


def gauges(client):
    """The samples of `/metrics`, as `name` or `name.measure`, without the namespace."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        ".".join(filter(None, [one.name.removeprefix("broaden_"), one.labels.get("measure")])): one.value
        for family in families
        for one in family.samples
    }


def refusal(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"]

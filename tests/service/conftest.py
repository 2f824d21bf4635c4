import os
import shutil
import socket
import subprocess
import uuid
from contextlib import contextmanager, suppress

import pytest

import broaden

pytest.importorskip("fastapi")

from support.serving import in_process, until


@pytest.fixture(scope="session")
def model(planted, planted_items):
    """Without times, so that only a user's own events move their list."""
    return broaden.fit(planted.drop_columns("time"), items=planted_items)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / "model.broaden"
    model.save(path)
    return path


@contextmanager
def _postgres_schema():
    """A URL with a schema of its own, so that tests share a database and no data."""
    import psycopg

    url = os.environ.get("BROADEN_TEST_POSTGRES")
    if not url:
        pytest.skip("set BROADEN_TEST_POSTGRES to the URL of a PostgreSQL database")
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}&application_name={name}"
        finally:
            connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def postgres():
    with _postgres_schema() as url:
        yield url


@pytest.fixture
def pgbouncer(postgres, tmp_path):
    """The same schema behind PgBouncer in transaction mode, with few connections for its clients to share."""
    from sqlalchemy import URL, make_url

    if not (program := shutil.which("pgbouncer")):
        pytest.skip("no pgbouncer on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, settings = make_url(postgres), tmp_path / "pgbouncer.ini"
    place = url.translate_connect_args(username="user", database="dbname")
    place["connect_query"] = f"'SET search_path = {url.query['application_name']}'"
    settings.write_text(
        f"[databases]\npooled = {' '.join(f'{name}={value}' for name, value in place.items())}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    as_user = ["-u", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    with subprocess.Popen([program, "-q", *as_user, settings]) as process:
        try:
            until(is_up, 20)
            yield URL.create("postgresql", url.username, None, "127.0.0.1", port, "pooled").render_as_string()
        finally:
            process.terminate()


@pytest.fixture(params=["sqlite", "postgres"])
def events(request, tmp_path):
    """Where an empty event store may be made."""
    return (
        str(tmp_path / "events.db") if request.param == "sqlite" else request.getfixturevalue(request.param)
    )


@pytest.fixture
def client(model_file, events):
    with in_process(model_file, events) as client:
        yield client


@pytest.fixture(scope="module")
def shared(model_file, tmp_path_factory):
    """For tests that post nothing."""
    with in_process(model_file, tmp_path_factory.mktemp("shared") / "events.db") as client:
        yield client

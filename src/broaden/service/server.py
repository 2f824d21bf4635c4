"""Binds the port and runs the workers."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from broaden._numeric.progress import display, notes
from broaden.errors import InputError
from broaden.service.app import create_app
from broaden.service.middleware import is_loopback
from broaden.service.options import Options
from broaden.service.service import Service
from broaden.service.telemetry import SHARED_FOLDER

_UVICORN: dict[str, Any] = {
    "access_log": False,
    "log_level": "warning",
    "proxy_headers": False,
    "server_header": False,
    "timeout_graceful_shutdown": 10,
    "timeout_worker_healthcheck": 120,  # a worker that is compiling answers late
    "ws": "none",
}


def serve(options: Options, host: str, port: int, on_listening: Callable[[str], Any] | None = None) -> None:
    """Run until interrupted. Whatever can be refused is refused before the first request."""
    if not is_loopback(host) and not options.api_key:
        raise InputError(
            f"others could reach {host or 'every address'}; set BROADEN_API_KEY or --api-key first"
        )
    display.set(None)
    with closing(Service(options)) as service, _listener(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        notes.info(
            "Serving %s at %s, with events in %s. Warming up...", options.model, url, service.store.name
        )
        if on_listening:
            on_listening(url)
        if options.workers == 1:
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that callers clean up after either
            with suppress(KeyboardInterrupt):
                uvicorn.Server(uvicorn.Config(create_app(service), **_UVICORN)).run([listener])
            return
        service.deployments.clear()  # each worker loads its own
        with TemporaryDirectory(prefix="broaden-metrics-") as folder:
            os.environ[SHARED_FOLDER] = folder
            config = uvicorn.Config(
                partial(_worker, options), factory=True, workers=options.workers, **_UVICORN
            )
            Multiprocess(config, sockets=[listener]).run()


def _listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _worker(options: Options) -> ASGIApp:
    notes.addHandler(logging.StreamHandler())
    notes.setLevel(logging.INFO)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    return create_app(Service(options))


def _stop_with_parent() -> None:
    """Shut this worker down when its parent has gone, since one that is killed cannot tell it to."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)

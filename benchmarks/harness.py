"""Running contenders in processes of their own, timing them and printing tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.peers import python_of

T = TypeVar("T")
Figures = dict[str, Any]

ROOT = Path(__file__).parent.parent
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}  # as implicit asks
SPEED_HEADER = ["Job", "broaden", "Best peer", "Ratio", "Accuracy: ours", "Peer's", "Other peers"]


def contend(
    function: Callable[..., Figures],
    environment: str | None = None,
    variables: Mapping[str, str] | None = None,
    /,
    **arguments: Any,
) -> Figures:
    """Call `function(**arguments)` in a new process, and return its figures with `peak_mb` added.

    `environment` is one of the peers', or `None` for ours. The function's module must import there.
    Arguments and figures travel as JSON, so paths arrive as text and arrays return as lists.
    """
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "figures.json")
        call = function.__module__, function.__name__, json.dumps(arguments, default=str), output
        command = [python_of(environment), "-m", "benchmarks.worker", *call]
        # Compiled bytecode is part of a normal installation, for the peers and for us.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run(command, cwd=ROOT, env=inherited | dict(variables or {}), capture_output=True)
        if done.returncode:
            sys.stderr.buffer.write(done.stderr)
            raise SystemExit(f"{function.__module__}.{function.__name__} failed")
        return json.loads(output.read_text())


def timed(work: Callable[[], T], runs: int = 5, budget: float = 5.0) -> tuple[float, T]:
    """The best time of several runs, and the last result. Runs stop once `budget` seconds are spent.

    The first run is outside the budget unless it takes twice that, since it may compile or fill caches.
    """
    times: list[float] = []
    while len(times) < runs and sum(times[1:]) < budget:
        result = None  # so that peak memory counts one result
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[0] > 2 * budget:
            break
    return min(times), result


def time_command(command: Sequence[str], runs: int = 5) -> Figures:
    """For `contend`: the time of a whole process."""
    return {"seconds": timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), runs)[0]}


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def cost(figures: Figures) -> str:
    return f"{duration(figures['seconds'])}, {figures['peak_mb']:,.0f} MB"


def speed_row(job: str, ours: Figures, peers: Mapping[str, Figures]) -> list[str]:
    """A row under `SPEED_HEADER`, from figures with `seconds`, `peak_mb` and, as text, `accuracy`."""
    best, *others = sorted(peers, key=lambda name: peers[name]["seconds"])
    ratio = peers[best]["seconds"] / ours["seconds"]
    return [
        job,
        cost(ours),
        f"{best} {cost(peers[best])}",
        f"{ratio:.1f}×",
        ours.get("accuracy", ""),
        peers[best].get("accuracy", ""),
        ", ".join(f"{name} {duration(peers[name]['seconds'])}" for name in others),
    ]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Markdown, each row as soon as it is ready."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header), flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()

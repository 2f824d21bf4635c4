"""Whole commands on one machine, as generated long-tailed data grows to 100 million interactions."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import long_tail
from benchmarks.harness import contend, cost, print_table, time_command

JOBS = {"1m": 10**6, "10m": 10**7, "100m": 10**8}


def commands(size: int, folder: str) -> list[list[object]]:
    """Generate the data, and return the commands that fit it, list for everyone and audit the lists."""
    history, held_out, lists = (Path(folder, f"{name}.parquet") for name in ("history", "held", "lists"))
    long_tail.write(size, history, held_out)
    lines = [
        ["fit", history, "-o", model := Path(folder, "model.broaden")],
        ["recommend", model, "--variety=0.4", "--reach=0.3", "-o", lists],
        ["audit", lists, "--history", history, "--held-out", held_out, "--json"],
    ]
    return [[sys.executable, "-m", "broaden", *line] for line in lines]


def row(size: int, folder: str) -> list[str]:
    counts = size, size // long_tail.MEAN_HISTORY, long_tail.catalogue_size(size)
    costs = (cost(contend(time_command, command=command, runs=1)) for command in commands(size, folder))
    return [*(f"{count:,}" for count in counts), *costs]


def run(data: Path, *jobs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for command in commands(250_000, folder):  # compiles the kernels
            subprocess.run(command, check=True, capture_output=True)
        rows = (row(JOBS[job], folder) for job in jobs or JOBS)
        print_table(["Interactions", "Users", "Items", "Fit", "Recommend", "Audit"], rows)

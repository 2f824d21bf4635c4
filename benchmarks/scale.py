"""One machine, large: how time and memory grow with the data, and the largest real catalogues.

Generated files are kept in the system's temporary folder, under `scale`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import long_tail
from benchmarks.harness import ROOT, Figures, contend, cost, duration, print_table, time_command, verdict

SIZES = {"1m": 10**6, "10m": 10**7, "100m": 10**8}
JOBS = [*SIZES, "catalogues"]
CATALOGUES = {"Book-Crossing": "book-crossing", "Globo": "globo/clicks.parquet"}
DIALS = {"variety": 0.4, "reach": 0.3}
FOLDER = Path(tempfile.gettempdir(), "scale")

_BROADEN = [sys.executable, "-m", "broaden"]
_DIAL_OPTIONS = [f"--{name}={value}" for name, value in DIALS.items()]
_STEPS = ("fit", "recommend", "audit")


def run(data: Path, *jobs: str) -> None:
    jobs = jobs or tuple(JOBS)
    FOLDER.mkdir(exist_ok=True)
    if sizes := [size for name, size in SIZES.items() if name in jobs]:
        _growth(sizes)
    if "catalogues" in jobs:
        header = ["Data", "Users", "Items", "`broaden fit`", "Target", "Model file", "`broaden recommend`"]
        header += ["One request: median, p99", "Serving", "Target"]
        print_table(header, (_catalogue_row(name, data / path) for name, path in CATALOGUES.items()))


def _command(*words: object) -> Figures:
    return contend(time_command, command=[*_BROADEN, *words], runs=1)


def _commands(size: int) -> list[list[object]]:
    """Each of `_STEPS`, on data that is generated if it is not there yet."""
    history, held_out, lists = (FOLDER / f"{size}-{name}.parquet" for name in ("history", "held", "lists"))
    model = FOLDER / f"{size}.broaden"
    if not history.exists():
        unfinished = history.with_suffix(".part")
        long_tail.write(size, unfinished, held_out)
        unfinished.rename(history)
    return [
        ["fit", history, "-o", model],
        ["recommend", model, *_DIAL_OPTIONS, "-o", lists],
        ["audit", lists, "--history", history, "--held-out", held_out, "--json"],
    ]


def _growth(sizes: list[int]) -> None:
    for words in _commands(250_000):  # compiles the kernels
        subprocess.run([*_BROADEN, *words], check=True, capture_output=True)
    measured: list[list[Figures]] = []

    def row(size: int) -> list[str]:
        measured.append([_command(*words) for words in _commands(size)])
        counts = size, size // long_tail.MEAN_HISTORY, long_tail.catalogue_size(size)
        small = max(figures["peak_mb"] for figures in measured[-1]) < 12_000
        return [*(f"{count:,}" for count in counts), *map(cost, measured[-1]), verdict("12 GB", small)]

    print_table(["Interactions", "Users", "Items", *map(str.title, _STEPS), "Target"], map(row, sizes))
    if len(sizes) == len(SIZES):
        draw(sizes, measured)


def draw(sizes: list[int], measured: list[list[Figures]]) -> None:
    from broaden.evaluation.charts import COLOURS, PLAIN, Axis, Series, chart

    millions = np.array(sizes) / 1e6
    across = Axis("interactions, in millions", ticks=millions.tolist(), log=True)
    charts = {
        "time": ("Time of the whole command", "seconds", "seconds", 1),
        "memory": ("Peak memory", "GB", "peak_mb", 1000),
    }
    (ROOT / "docs/figures").mkdir(parents=True, exist_ok=True)
    for name, (title, unit, key, divisor) in charts.items():
        values = np.array([[figures[key] / divisor for figures in steps] for steps in measured]).T
        lines = [Series(step, millions, values[k], COLOURS[k]) for k, step in enumerate(_STEPS)]
        lines.append(Series("in proportion", millions, millions * values[0, 0], PLAIN, style="dashed"))
        powers = np.log10([values.min(), max(values.max(), lines[-1].y.max())])
        up = Axis(
            unit, ticks=(10 ** np.arange(np.floor(powers[0]), np.ceil(powers[1]) + 1)).tolist(), log=True
        )
        svg = chart(title, lines, across, up, width=400, height=200)
        (ROOT / f"docs/figures/scale-{name}.svg").write_text(svg + "\n")


def _catalogue_row(name: str, source: Path) -> list[str]:
    model = FOLDER / f"{name}.broaden"
    fit = _command("fit", source, "-o", model)
    everyone = _command("recommend", model, *_DIAL_OPTIONS, "-o", FOLDER / f"{name}.parquet")
    served = contend(serve, path=model)
    memory = max(figures["peak_mb"] for figures in (fit, everyone, served))
    return [
        name,
        f"{served['users']:,}",
        f"{served['items']:,}",
        cost(fit),
        verdict("60 s", fit["seconds"] < 60),
        f"{model.stat().st_size / 1e6:,.0f} MB",
        cost(everyone),
        f"{duration(served['median'])}, {duration(served['p99'])}",
        f"{served['peak_mb']:,.0f} MB",
        verdict("10 ms, 4 GB", served["p99"] < 0.01 and memory < 4000),
    ]


def serve(path: str) -> Figures:
    """One request each for 2,000 random users, through `Model.recommend`."""
    import broaden

    model = broaden.load(path)
    users = model.data.users.plain(np.random.default_rng(0).integers(len(model.data.users), size=2001))
    times = []
    for user in users:
        start = time.perf_counter()
        model.recommend(user, **DIALS)
        times.append(time.perf_counter() - start)
    median, p99 = np.percentile(times[1:], [50, 99])  # the first loads the kernels
    return {"median": median, "p99": p99, "users": len(model.data.users), "items": len(model.data.items)}

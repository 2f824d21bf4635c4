"""Run sections of the benchmark, each of which prints Markdown tables."""

import argparse
from importlib import import_module
from pathlib import Path

# Each is a module with `run(data)`. One that also has `JOBS` can run a part: `speed:svd-fit,als-fit`.
SECTIONS = [
    "speed",
    "accuracy",
    "future",
    "reranking",
    "diversify",
    "search",
    "judged",
    "reach",
    "budget",
    "providers",
    "waits",
    "scale",
    "spark",
    "service",
    "experiments",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data sets")
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION[:JOB,...]", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    plan = []
    for asked in arguments.sections or SECTIONS:
        name, _, part = asked.partition(":")
        if name not in SECTIONS:
            parser.error(f"unknown section {name!r}; choose from {', '.join(SECTIONS)}")
        section, jobs = import_module(f"benchmarks.{name}"), part.split(",") if part else []
        known = list(getattr(section, "JOBS", []))
        if not set(jobs) <= set(known):
            parser.error(f"unknown job in {asked!r}; {name} has {', '.join(known) or 'none'}")
        plan.append((name, section, jobs))
    for name, section, jobs in plan:
        print(f"\n## {name}\n", flush=True)
        section.run(arguments.data.resolve(), *jobs)


main()

"""Runs one contender's function, under whichever interpreter holds its library."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path


def main(module: str, function: str, arguments: str, output: str) -> None:
    # A process starts with its parent's peak memory, so the work is measured in a child of this small one.
    child = os.fork()
    if not child:
        figures = getattr(import_module(module), function)(**json.loads(arguments))
        Path(output).write_text(json.dumps(figures, default=lambda array: array.tolist()))
        return
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(1)
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    Path(output).write_text(json.dumps({"peak_mb": peak_mb, **json.loads(Path(output).read_text())}))


if __name__ == "__main__":
    main(*sys.argv[1:])

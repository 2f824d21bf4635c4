"""Running the command line as a user would."""

import contextlib
import os
import pty
import subprocess
import sys

BROADEN = [sys.executable, "-m", "broaden"]


def run(*arguments, **options):
    return subprocess.run([*BROADEN, *map(str, arguments)], capture_output=True, text=True, **options)


def on_a_terminal(*arguments, **options):
    """What a terminal is sent on standard output."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": "150", "NO_COLOR": "1"}
    process = subprocess.Popen([*BROADEN, *map(str, arguments)], stdout=theirs, env=environment, **options)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
        while more := os.read(ours, 65536):
            shown += more
    os.close(ours)
    assert process.wait() == 0
    return shown.decode()

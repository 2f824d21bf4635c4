import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("peer", ["implicit", "surprise"])
def test_another_library_s_lists_are_broadened(peer, demo_folder):
    if not find_spec(peer):
        pytest.skip(f"needs {peer}, from the peers extra")
    command = [sys.executable, EXAMPLES / f"rerank_{peer}.py", demo_folder / "ratings.csv"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    plain, broadened = ([float(word) for word in line.split()[2::2]] for line in lines)
    assert broadened[0] > 0.7 * plain[0] and broadened[1] > plain[1] and broadened[2] > plain[2]

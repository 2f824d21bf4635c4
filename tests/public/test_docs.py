"""Each page's `python` and `console` blocks run, top to bottom, beside the demo files."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from broaden.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_line(line):
    """Our own commands run in this process, which spares each the start-up."""
    words = shlex.split(line, comments=True)
    if words[0] != "broaden" or {"|", ">", "&&"} & set(words):
        subprocess.run(line, shell=True, check=True)
        return
    with Path("stdout").open("w") as stdout, redirect_stdout(stdout):
        assert main(words[1:]) == 0, line


def write_small_shops(data, folder):
    """The shop guide's files, with some of their customers."""
    sales = pd.read_csv(data / "online-retail/online_retail.csv.gz", dtype={"CustomerID": "Int64"})
    sales.query("CustomerID % 4 == 0").to_csv(folder / "online_retail.csv.gz", index=False)
    lines = pd.read_parquet(data / "grocer/lines.parquet").query("household_id % 20 == 0")
    products = pd.read_parquet(data / "grocer/products.parquet")
    (folder / "grocer").mkdir()
    lines.to_parquet(folder / "grocer/lines.parquet", index=False)
    products[products["product_id"].isin(lines["product_id"])].to_parquet(
        folder / "grocer/products.parquet", index=False
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, demo_folder, tmp_path, monkeypatch, request):
    if "online_retail.csv.gz" in page.read_text():
        write_small_shops(request.getfixturevalue("real_data"), tmp_path)
    if "$ broaden fit ml-100k" in page.read_text():
        monkeypatch.setenv("BROADEN_DATA", str(request.getfixturevalue("real_data")))  # never a download
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
                run_line(line)


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor


def test_the_reference_is_what_the_docstrings_say():
    made = subprocess.run([sys.executable, ROOT / "docs/make_reference.py"], capture_output=True, check=True)
    assert made.stdout.decode() == (ROOT / "docs/reference.md").read_text(), "run `make reference`"

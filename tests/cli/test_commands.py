import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import pyarrow.parquet
import pytest
from support.lists import by_user
from support.shell import BROADEN, on_a_terminal, run

import broaden
from broaden import reach, variety
from broaden.cli import main
from broaden.data.keywords import command_words


@pytest.fixture(scope="module")
def saved(demo_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "films.broaden"
    assert (
        main(
            [
                "fit",
                str(demo_folder / "ratings.csv"),
                "--items",
                str(demo_folder / "items.csv"),
                "-o",
                str(path),
            ]
        )
        == 0
    )
    return path


@pytest.fixture
def cli(demo_folder, saved, tmp_path, monkeypatch, capsys):
    """Runs in this process, in a folder with the demo files and the model `m`."""
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    shutil.copy(saved, tmp_path / "m")
    monkeypatch.chdir(tmp_path)

    def call(line):
        code = main(line.split())
        return code, *capsys.readouterr()

    return call


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_pipe_gets_the_library_lists_as_csv_from_a_model_or_from_interactions(cli):
    dials = "--user 1 --user 2 -n 5 --variety 0.6 --reach 0.3 --cap studio=2 --where price<15"
    code, out, _ = cli(f"recommend m {dials}")
    expected = broaden.load("m").recommend(
        [1, 2], 5, variety=0.6, reach=0.3, caps={"studio": 2}, where="price<15"
    )
    assert code == 0 and [row["item"] for row in rows_of(out)] == list(map(str, expected["item"].to_pylist()))
    assert out.startswith("user,item,rank,score,fallback\n")
    _, direct, notes = cli(f"recommend ratings.csv --items items.csv {dials}")
    assert direct == out and "ratings.csv" in notes


def test_a_model_is_found_under_a_tilde(cli, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert cli("recommend ~/m --user 1")[:2] == (0, cli("recommend m --user 1")[1])


def test_output_follows_the_ending_and_rerank_reads_it(cli):
    assert cli("recommend m -n 50 -o scores.parquet")[:2] == (0, "")
    assert len(pyarrow.parquet.read_table("scores.parquet")) == 1500 * 50
    assert (
        cli("rerank scores.parquet --history ratings.csv -n 5 --variety 0.4 --reach 0.2 -o out.parquet")[0]
        == 0
    )
    expected = broaden.rerank("scores.parquet", "ratings.csv", n=5, variety=0.4, reach=0.2)
    assert pyarrow.parquet.read_table("out.parquet").equals(expected)
    assert len(rows_of(cli("rerank scores.parquet --reranker m -n 2 --variety 0.5")[1])) == 3000


def test_ids_can_come_from_a_file_and_a_visitor_needs_no_id(cli, tmp_path):
    (tmp_path / "stock.txt").write_text("3\n5\n8\n")
    assert {row["item"] for row in rows_of(cli("recommend m --liked 5 --allow @stock.txt")[1])} == {"3", "8"}
    assert {row["like"] for row in rows_of(cli("similar m 5 8 -n 2")[1])} == {"5", "8"}


def test_tune_stores_its_setting_in_the_model(cli):
    code, out, notes = cli("tune m --max-loss 5% --favour reach --json")
    found = json.loads(out)
    assert code == 0 and found["reach"] > 0 and "Stored in m" in notes
    assert by_user(broaden.load("m").recommend(1)) == by_user(
        broaden.load("m").recommend(1, reach=found["reach"])
    )
    assert cli("recommend m --user 1")[1] != cli("recommend m --user 1 --reach 0")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend nothing.csv -o out.csv", "nothing.csv"),
        ("recommend m --variety 2 -o out.csv", "variety must be a number from 0 to 1"),
        ("recommend m --variety much", "variety must be a number from 0 to 1, not 'much'"),
        ("recommend m --method best -o out.csv", "unknown method 'best'"),
        ("recommend m --predictor svd", "m is fitted already"),
        ("recommend m --cap studio", "COLUMN=COUNT"),
        ("recommend m -o out.docx", "end its name in .csv"),
        ("recommend m -o no/out.csv", "there is no folder"),
        ("recommend ratings.csv -o ratings.csv", "it is also an input"),
        ("recommend m --allow @items.csv -o items.csv", "it is also an input"),
        ("recommend ~/ratings.csv -o ratings.csv", "it is also an input"),
        ("recommend m --allow @~/items.csv -o items.csv", "it is also an input"),
        ("recommend m --exclude @~/gone", "gone"),
        ("recommend m --exclude @gone.xlsx", "gone.xlsx"),
        ("fit ratings.csv -o out --predictor ease --param depth=3", "no parameter 'depth'"),
        ("rerank ratings.csv --reranker items.csv", "not a broaden model file"),
        ("demo --write .", "exists already"),
        ("demo --write ~", "exists already"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, line, message, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, notes = cli(line)
    assert (code, out) == (2, "") and message in notes.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_names_every_method_and_loads_no_numerics(cli):
    text = "".join(cli("recommend --help")[1].split())
    assert all(name in text for name in (*variety.METHODS, *reach.METHODS))
    code = "import sys, broaden.cli; assert not {'numpy', 'pyarrow', 'rich'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_survives_a_pipe_that_is_not_unicode():
    done = run("audit", "--help", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace")
    assert done.returncode == 0 and "-nDCG" in done.stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"n": 3, "page": 2, "fallback": False, "min_score": 1e-05},
        {"variety": 0.5, "method": "mmr", "pool": 50, "repeats": True},
        {"boost": {"price>15": 5e-05, "price<5": -2}, "floors": {"genres=Comedy": 4}, "caps": {"studio": 1}},
        {"where": ["price<15", "price>2"], "exclude": [233, 12], "pin": 7},
        {"rank_threshold": 0.01, "key": "-price"},
    ],
)
def test_the_words_that_reports_print_for_a_setting_give_its_lists(cli, settings):
    words = [word for name, value in settings.items() for word in command_words(name, value)]
    listed = [int(row["item"]) for row in rows_of(cli(" ".join(["recommend m --user 1", *words]))[1])]
    assert listed == broaden.load("m").recommend(1, **settings)["item"].to_pylist() != []


def test_the_demo_shows_a_list_before_and_after(cli):
    code, out, notes = cli("demo")
    assert code == 0 and "generated" in notes and "Viewer 39: plain" in out and "Viewer 39: variety" in out


def test_a_terminal_gets_titles_as_text(tmp_path):
    (tmp_path / "r.csv").write_text("user,item\na,1\nb,1\nb,2\nb,3\n")
    (tmp_path / "i.csv").write_text("item,title\n1,One\n2,[bold]=SUM(A1)\n3,\x1b[2JWiped\n")
    shown = on_a_terminal("recommend", "r.csv", "--items", "i.csv", "--user", "a", cwd=tmp_path)
    assert "User a" in shown and "[bold]=SUM(A1)" in shown and "Wiped" in shown and "\x1b[2J" not in shown


def test_a_closed_pipe_ends_quietly(saved):
    process = subprocess.Popen(
        [*BROADEN, "recommend", saved, "-n", "300"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == b"" and process.wait() == 141


def test_ctrl_c_ends_cleanly_and_leaves_no_file(demo_folder, tmp_path):
    command = [*BROADEN, "tune", demo_folder / "ratings.csv", "-o", tmp_path / "m"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.stderr.read().splitlines() == ["broaden: interrupted"]
    assert process.wait() == 130 and not any(tmp_path.iterdir())


def test_the_main_job_on_movielens(real_data, tmp_path):
    job = "recommend", real_data / "ml-1m/ratings.dat", "--items", real_data / "ml-1m/movies.dat"
    dials = "-n", 20, "--method", "clusdiv", "--variety", 0.6
    shown, everyone = on_a_terminal(*job, *dials, "--user", 1), rows_of(run(*job, *dials).stdout)
    assert shown.count(" (19") + shown.count(" (2000)") == 20 and len(everyone) == 6040 * 20
    assert all(f" {row['item']} " in shown for row in everyone[:20])

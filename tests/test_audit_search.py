import csv

import numpy as np
import pandas as pd
import pytest

import broaden
from broaden import InputError
from broaden.cli import main

approx = pytest.approx
RUN = "q1 Q0 a 1 3.0 x\nq1 Q0 b 2 2.0 x\nq1 Q0 c 3 1.0 x\nq2 Q0 d 1 9 x\nq2 Q0 a 2 8 x\nq2 Q0 e 3 7 x\n"
QRELS = [("q1", "a", 1), ("q1", "b", 0), ("q1", "c", 3), ("q1", "z", 2), ("q2", "a", 1), ("q2", "d", -2)]


def written(path, rows, header=None):
    lines = [*([header] if header else []), *(" ".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines).replace(" ", "\t" if header else " ") + "\n")
    return path


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run.txt").write_text(RUN)
    return tmp_path / "run.txt"


@pytest.mark.parametrize("header", [None, "query-id corpus-id score", "topic doc_id relevance"])
def test_graded_qrels_are_held_out_data_and_need_no_history(run, tmp_path, header):
    rows = QRELS if header else [(query, 0, item, grade) for query, item, grade in QRELS]
    found = broaden.audit(run, held_out=written(tmp_path / "qrels.txt", rows, header))
    second = 1 / np.log2(3)
    assert found["ndcg"] == approx(((1 + 3 / 2) / (3 + 2 * second + 1 / 2) + second) / 2)
    assert found["precision"] == approx(0.5) and found["recall"] == approx(5 / 6)
    assert found["coverage"] is None and "novelty" not in found and found["items_shown"] == 5
    strict = broaden.audit(run, held_out=tmp_path / "qrels.txt", like_from=2)
    assert strict["users_judged"] == 2 and strict["recall"] == 0.25  # q2 has nothing relevant, and scores 0


def test_tied_scores_fall_as_in_trec_eval(tmp_path):
    run = written(
        tmp_path / "run",
        [("q", "Q0", item, rank, 1.5, "x") for rank, item in enumerate(["d10", "d9", "d2"], 1)],
    )
    qrels = written(tmp_path / "qrels", [("q", 0, "d10", 1), ("q", 0, "d9", 0)])
    assert broaden.audit(run, held_out=qrels)["ndcg"] == 0.5  # third, since the ids fall as text


def test_a_topic_with_no_relevant_subtopic_scores_nothing(run):
    subtopics = {"query": ["q1", "q2"], "subtopic": [1, 1], "doc": ["a", "d"], "grade": [1, 0]}
    found = broaden.audit(run, subtopics=subtopics)
    assert found["alpha_ndcg"] == found["subtopic_recall"] == 0.5


def test_held_out_ratings_settle_what_a_liking_is_where_there_is_no_history(run):
    later = {"user": ["q1", "q1", "q2", "q2"], "item": ["a", "b", "d", "e"], "rating": [1, 5, 2, 4]}
    assert broaden.audit(run, held_out=later)["precision"] == approx(1 / 3)


def test_subtopics_by_hand(run, caplog):
    subtopics = {"query": ["q1"] * 4 + ["q9"], "subtopic": list("xxyzx"), "doc": list("abcka")}
    found = broaden.audit(run, subtopics=subtopics, alpha=0.25)
    second = 1 / np.log2(3)
    assert found["alpha_ndcg"] == approx((1 + 0.75 * second + 0.5) / (1 + second + 0.5) / 2)
    assert found["subtopic_recall"] == approx(1 / 3)
    assert "no subtopic" in caplog.text and "no list" in caplog.text


@pytest.mark.parametrize(
    ("subtopics", "message"),
    [
        ({"query": ["q1"], "item": ["a"]}, "query, subtopic and item"),
        ({"query": ["other"], "subtopic": [1], "item": ["a"]}, "no query with a list"),
        ({"query": ["q1"], "subtopic": [1], "item": ["other"]}, "no item of the subtopics"),
    ],
)
def test_subtopics_that_do_not_fit_are_refused(run, subtopics, message):
    with pytest.raises(InputError, match=message):
        broaden.audit(run, subtopics=subtopics)


def assert_as_ndeval(tmp_path, qrels, ranked, alpha):
    ndeval = pytest.importorskip("pyndeval")
    run = written(tmp_path / "run", [(query, "Q0", item, 1, score, "tag") for query, item, score in ranked])
    for n in (5, 20):
        theirs = ndeval.ndeval(qrels, ranked, [f"alpha-nDCG@{n}", f"strec@{n}"], alpha=alpha)
        options = ["--subtopics", written(tmp_path / "qrels", qrels), "-n", n, "--alpha", alpha]
        assert main(list(map(str, ["audit", run, *options, "--per-user", tmp_path / "each.csv"]))) == 0
        ours = (
            pd.read_csv(tmp_path / "each.csv", dtype={"user": str})
            .set_index("user")
            .dropna(subset="alpha_ndcg")
        )
        assert len(ours) > 20
        for query, row in ours.iterrows():
            assert [row.alpha_ndcg, row.subtopic_recall] == approx(list(theirs[query].values()), abs=1e-9)


@pytest.mark.parametrize("alpha", [0.5, 0.25])
def test_the_figures_are_ndevals(tmp_path, alpha):
    rng, qrels, ranked = np.random.default_rng(0), [], []
    for query in map(str, range(1, 31)):
        for item, subtopic in np.argwhere(rng.random((40, rng.integers(1, 8))) < 0.3):
            qrels.append((query, str(subtopic + 1), f"d{item}", int(rng.integers(0, 3))))
        ranked += [
            (query, f"d{item}", -place)
            for place, item in enumerate(rng.permutation(50)[: rng.integers(3, 30)])
        ]
    assert_as_ndeval(tmp_path, qrels, ranked, alpha)


def test_the_figures_are_ndevals_on_ambient(tmp_path, real_data):
    with (real_data / "ambient" / "STRel.txt").open() as file:
        qrels = [
            (*subtopic.split("."), item, 1) for subtopic, item in list(csv.reader(file, delimiter="\t"))[1:]
        ]
    ranked = [(str(query), f"{query}.{rank}", -rank) for query in range(1, 45) for rank in range(1, 101)]
    assert_as_ndeval(tmp_path, qrels, ranked, 0.5)

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.data_views import saved

from broaden import InputError
from broaden.data.ids import Ids
from broaden.data.reading import Reading
from broaden.io import files
from broaden.io.candidate_parts import candidate_parts
from broaden.io.candidates import read_candidates
from broaden.io.writing import write_table


def pools(candidates):
    pairs = list(zip(candidates.items.plain(candidates.codes), candidates.scores.tolist(), strict=True))
    spans = zip(candidates.offsets, candidates.offsets[1:], strict=False)
    return [
        (user, pairs[a:b]) for user, (a, b) in zip(candidates.users.values.to_pylist(), spans, strict=True)
    ]


def shuffled(grouped=False):
    rng = np.random.default_rng(0)
    pairs = rng.choice(40 * 30, 600, replace=False)
    pairs = np.sort(pairs) if grouped else pairs
    return pd.DataFrame({"user": pairs // 30, "item": pairs % 30, "score": rng.normal(size=600)})


@pytest.mark.parametrize("grouped", [False, True])
def test_rows_are_grouped_by_user_in_input_order(grouped):
    frame = shuffled(grouped)
    expected = [
        (user, list(zip(rows.item, rows.score, strict=True)))
        for user, rows in frame.groupby("user", sort=False)
    ]
    assert pools(read_candidates(frame)) == expected
    known = read_candidates(frame, Ids.of([29, 500])[0])
    assert pools(known) == expected
    assert known.items.plain([0, 1]) == [29, 500]


def test_text_ids_stay_text_beside_a_numbered_history():
    candidates = read_candidates({"user": ["1"], "item": ["5"], "score": [1.0]}, Ids.of([4, 5])[0])
    assert (pools(candidates), candidates.codes.tolist()) == ([("1", [("5", 1.0)])], [1])


@pytest.mark.parametrize(
    ("content", "scores"),
    [
        ("1 a 9\n1 b 0.5\n", [9, 0.5]),
        ("uid,iid,rating,est\n1,a,1,9\n1,b,1,0.5\n", [9, 0.5]),
        ("user;item;rank;score\n1;a;1;9\n1;b;2;0,5\n", [9, 0.5]),
        ("user,item,rank\n1,a,1\n1,b,2\n", [-1, -2]),
    ],
)
def test_score_columns(tmp_path, content, scores):
    assert read_candidates(saved(tmp_path, content)).scores.tolist() == scores


@pytest.mark.parametrize("reader", [read_candidates, lambda path: list(candidate_parts(path, 1))])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,1\n2,a,nan\n", "row 3: the score 'nan' is missing"),
        ("1,a,-inf\n", "row 2: the score '-inf' is infinite"),
        ("1,a,1\n,x,1\n2,a,1\n1,a,2\n", "row 5: item 'a' is a candidate twice for user 1"),
        ("", "no row"),
    ],
)
def test_bad_candidates_name_their_row(tmp_path, reader, rows, message):
    with pytest.raises(InputError, match=message):
        reader(saved(tmp_path, "user,item,score\n" + rows))


@pytest.mark.parametrize("name", ["c.csv", "c.parquet", "c.jsonl.gz"])
@pytest.mark.parametrize("grouped", [False, True])
def test_parts_hold_whole_users_and_equal_the_whole(tmp_path, monkeypatch, name, grouped):
    frame = shuffled(grouped)
    write_table(frame, tmp_path / name)
    monkeypatch.setattr(files, "PIECE_BYTES", 2000)
    parts = list(candidate_parts(tmp_path / name, rows=100))
    assert max(part.num_rows for part in parts) < 130
    assert [pool for part in parts for pool in pools(read_candidates(part))] == pools(read_candidates(frame))


def test_parts_agree_on_the_kind_of_id(tmp_path, monkeypatch):
    rows = "".join(f"{user},5,1\n" for user in range(100))
    monkeypatch.setattr(files, "PIECE_BYTES", 100)
    parts = candidate_parts(saved(tmp_path, f"user,item,score\n{rows}x,007,1\n"), rows=10)
    assert pa.concat_tables(parts)["item"].to_pylist() == ["5"] * 100 + ["007"]


def best_first(source, known=None, **options):
    read = read_candidates(source, known and Ids.of(known)[0], Reading(**options))
    return {
        user: "".join(item for item, _ in sorted(pool, key=lambda pair: -pair[1]))
        for user, pool in pools(read)
    }


@pytest.mark.parametrize("known", [None, ["p", "q"]])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("q,7,0.2\np,7,0.6\n", {"user_column": 2, "item_column": 1}),
        ("ware,kunde,score\nq,7,0.2\np,7,0.6\n", {"user_column": 2, "item_column": 1}),
        ("7 Q0 p 1 3.5 mine\n7 Q0 q 2 1.5 mine\n", {}),
        ("7,p,0\n7,q,1\n", {}),
        ("7,p,2\n7,q,1\n", {}),
        ("user,item,pos,score\n7,q,2,0.8\n7,p,1,0.3\n", {}),
        ("user,item,pos,score\n7,q,2,0.8\n7,p,1,0.3\n", {"score_column": "pos"}),
        ("user,item,_distance\n7,q,0.8\n7,p,0.3\n", {}),
        ("user,item,l2_dist\n7,q,0.8\n7,p,0.3\n", {"score_column": 3}),
        ("user,item,score\n7,q,0.8\n7,p,0.3\n", {"lower_is_better": True}),
        ("user,item,distance\n7,q,0.3\n7,p,0.8\n", {"lower_is_better": False}),
    ],
)
def test_columns_and_which_way_they_run(tmp_path, content, options, known):
    assert best_first(saved(tmp_path, content), known, **options) == {7: "pq"}


def test_ranks_that_only_reorder_scores_do_not_reverse_them():
    table = {"user": [7] * 3, "item": list("pqr"), "rank": [1, 2, 3], "score": [0.9, 0.2, 0.5]}
    assert best_first(table) == {7: "prq"}


def test_unnamed_numbers_that_could_be_ranks_or_scores(tmp_path):
    with pytest.raises(InputError, match=r"ranks or scores.*--lower-is-better"):
        read_candidates(saved(tmp_path, "7,p,2\n7,q,3\n7,r,1\n"))


def test_options_that_fit_only_the_history_are_left_to_it(tmp_path):
    path = saved(tmp_path, "7,q,0.2\n7,p,0.6\n")
    assert best_first(path, ["p", "q"], user_column=2, item_column=1) == {7: "pq"}
    assert best_first(path, ["p", "q"], user_column="Kunde") == {7: "pq"}
    with pytest.raises(InputError, match="no column 'Kunde'"):
        best_first(path, user_column="Kunde")


@pytest.mark.parametrize(
    ("name", "best"), [("predicted_rank", 0), ("cosine_similarity", 1), ("_distance", 0)]
)
def test_the_results_of_a_search_engine(name, best):
    found = read_candidates({"query": ["q", "q"], "_id": ["a", "b"], name: [1, 2]})
    assert (found.items.values.to_pylist(), found.scores.argmax()) == (["a", "b"], best)


@pytest.mark.parametrize(
    "ids", [[1, 2, 3], [0, 1, 2], ["1.1", "1.2", "1.3"], ["1706.03762", "1810.04805", "2005.14165"]]
)
def test_a_hit_is_known_by_its_id_and_not_by_its_title(ids):
    hits = {
        "query": ["q"] * 3,
        "id": ids,
        "score": [0.9, 0.8, 0.7],
        "title": ["Aida", "Aida live", "Aida cloth"],
    }
    assert read_candidates(hits).items.values.to_pylist() == ids


def test_row_numbers_are_no_ids_beside_titles_that_repeat():
    rows = {"id": [1, 2, 3, 4], "user": [7, 7, 8, 8], "title": ["Up", "Jaws"] * 2, "score": [4, 3, 2, 1]}
    assert read_candidates(rows).items.values.to_pylist() == ["Up", "Jaws"]

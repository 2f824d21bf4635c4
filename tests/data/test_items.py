"""Item tables and vectors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.data_views import read, saved

from broaden import InputError
from broaden.io.conditions import matching
from broaden.io.demo import demo_tables

LOG = {"user": [1, 1, 2], "item": ["b", "a", "c"]}
ITEMS = """sku,Title,genres,brand,price,in stock,image_url
a,"=SUM(A1), again",Drama|Crime,Acme,"$1,200.50",true,http://a
new,<script>,Comedy,Bolt,3,false,http://b
b,Bee,(no genres listed),,,yes,
"""


@pytest.fixture
def catalogue(tmp_path):
    data = read(LOG, saved(tmp_path, ITEMS))
    assert data.items.values.to_pylist() == ["b", "a", "c", "new"]
    return data.catalogue


def test_columns_follow_item_codes(catalogue):
    assert catalogue.titles(np.arange(4)) == ["Bee", "=SUM(A1), again", "", "<script>"]
    labels, members = catalogue.groups()
    assert labels == ["Drama", "Crime", "Comedy"]
    assert members.dense().tolist() == [[0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 1]]
    np.testing.assert_array_equal(catalogue.numbers("Price"), [np.nan, 1200.5, np.nan, 3])
    assert catalogue.text()[2:] == ["", "<script> Comedy Bolt false"]
    assert catalogue.padded(5).titles([4]) == [""]


@pytest.mark.parametrize(
    ("where", "codes"),
    [
        ("price<20", [3]),
        (["price >= 3", "genres=crime"], [1]),
        ("price=3", [3]),
        ("genres=Comedy|Drama", [1, 3]),
        ("brand!=Acme", [0, 2, 3]),
        ("brand='Nobody'", []),
        ("in_stock=true", [0, 1]),
        ({"brand": ["Acme", "Bolt"], "in stock": False}, [3]),
    ],
)
def test_conditions(catalogue, where, codes):
    assert np.flatnonzero(matching(catalogue, where, [])).tolist() == codes


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("cheap", "looks like price<20"),
        ("colour=red", "no column 'colour'.*'brand'"),
        ("price<low", "compared with numbers"),
        ("brand>1", "'Acme' is not a number"),
    ],
)
def test_bad_conditions(catalogue, where, message):
    with pytest.raises(InputError, match=message):
        matching(catalogue, where, [])


@pytest.mark.parametrize(
    "items",
    [
        {"item": ["b", "a"], "genres": [["x", "y"], ["y"]]},
        {"item": ["b", "a"], "genres": ["x, y", "y"]},
        {"item": ["b", "a"], "genres": ["['x', 'y']", "['y']"]},
        {"item": ["b", "a", "b"], "genre": ["x", "y", "y"]},
        {"product_id": [7, 8], "sku": ["b", "a"], "category": ["x|y", "y"]},
    ],
)
def test_forms_of_categories(items):
    labels, members = read(LOG, items).catalogue.groups()
    assert (labels, members.dense().tolist()) == (["x", "y"], [[1, 1], [0, 1], [0, 0]])


def test_headerless_latin1_items(tmp_path):
    path = saved(tmp_path, "1::Misérables, Les (1995)::Drama|Musical\n".encode("latin-1"))
    catalogue = read({"user": [1], "item": ["1"]}, path).catalogue
    assert catalogue.titles([0]) == ["Misérables, Les (1995)"]
    assert matching(catalogue, "genres=Musical", []).tolist() == [True]


def test_an_item_table_about_other_items_is_refused():
    with pytest.raises(InputError, match="none of its ids"):
        read(LOG, {"item": [1, 2], "title": ["A", "B"]})


def test_a_log_gives_each_item_its_commonest_description():
    log = {"user": [1, 2, 3, 4], "item": list("aaab"), "Description": ["Mug", "Mug", "damaged", None]}
    assert read(log).catalogue.titles([0, 1]) == ["Mug", ""]


VECTORS = {"a": [1.0, 2.0], "b": [3.0, 4.0], "new": [5.0, 6.0]}
LISTED = {"item": list(VECTORS), "embedding": list(VECTORS.values())}
PLACED = [[3, 4], [1, 2], [0, 0], [5, 6]]


def test_vectors_with_ids(tmp_path, caplog):
    frame = pd.DataFrame(LISTED)
    frame.to_parquet(tmp_path / "v.parquet")
    frame.to_csv(tmp_path / "v.csv")
    wide = pd.DataFrame(list(VECTORS.values()), pd.Index(VECTORS, name="item"))
    wide.assign(remark="checked", blank="").to_csv(tmp_path / "wide.csv")
    for vectors in (VECTORS, frame, pa.table(LISTED), wide, *tmp_path.iterdir()):
        assert read(LOG, vectors=vectors).catalogue.vectors.tolist() == PLACED
    assert read(LOG, items=LISTED).catalogue.vectors.tolist() == PLACED
    assert "1 item(s) have no vector" in caplog.text


def test_rows_with_no_vector():
    table = pa.table(
        {"item": ["x", "b", "c", "y", "a", "z"], "v": [None, [3.0, 4], [], None, [1.0, 2], None]}
    )
    assert read(LOG, vectors=table).catalogue.vectors.tolist() == [[3, 4], [1, 2], *[[0, 0]] * 4]


def test_array_rows_follow_the_item_table(tmp_path):
    np.save(tmp_path / "v.npy", np.asfortranarray(list(VECTORS.values()), np.float16))
    for vectors in (tmp_path / "v.npy", list(VECTORS.values())):
        assert read(LOG, {"item": list(VECTORS)}, vectors).catalogue.vectors.tolist() == PLACED


def test_without_an_item_table_row_k_is_item_k():
    data = read({"user": [1], "item": [2]}, vectors=np.array([[0, 0], [1, 0], [0, 1]]))
    assert (data.items.values.to_pylist(), data.catalogue.vectors.tolist()) == ([2, 1], [[0, 1], [1, 0]])
    with pytest.raises(InputError, match="nothing says which item each row is"):
        read(LOG, vectors=np.eye(3))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.eye(2), "2 rows, but the item table has 3"),
        (np.ones(3), "one row an item"),
        (np.zeros((3, 2)), "every vector is zero"),
        ([[1, 2], [1, np.nan], [1, 2]], "row 2: the vector holds NaN"),
        ([[1, 2], [1, 2], [1]], "row 3: 1 numbers where others have 2"),
        ({"a": [1, np.inf]}, "item 'a': the vector holds NaN, infinity"),
        (pa.table({"item": list("abc"), "v": [[1.0, 2], [1.0], [1.0, 2]]}), "row 2: 1 numbers"),
        (pa.table({"item": list("ab"), "v": [[1.0, 2], [1.0, None]]}), "row 2: the vector holds .* a gap"),
        (pa.table({"item": list("aa"), "x": [1, 2]}), "row 1: item 'a' has a second vector"),
    ],
)
def test_bad_vectors(vectors, message):
    with pytest.raises(InputError, match=message):
        read(LOG, {"item": list("abc")}, vectors)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "v.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"not a whole \.npy file of numbers"):
        read(LOG, vectors=tmp_path / "v.npy")


def test_the_demo_is_repeatable_long_tailed_and_has_sequels():
    ratings, items = demo_tables()
    assert ratings.equals(demo_tables()[0])
    assert not ratings.equals(demo_tables(seed=1)[0])
    data = read(ratings, items)
    counts = np.sort(np.bincount(data.histories.items, minlength=len(data.items)))
    assert (len(data.users), len(data.items), counts[0]) == (1500, 600, 0)
    assert counts[-120:].sum() > counts.sum() / 2
    titles = set(items["title"].to_pylist())
    assert len(titles) == 600
    assert sum(f"{title} III" in titles for title in titles) == 40


@pytest.mark.parametrize(
    "items",
    [
        {"Artikel": ["a", "b"], "title": ["Red pen", "Blue ink"]},
        {"title": ["Red pen", "Blue ink"], "handle": ["a", "b"]},
        {"id": [1, 2], "name": ["Red pen", "Blue ink"], "slug": ["a", "b"]},
        {"sku": ["a", "b"], "name": ["Ann Lee", "Ann Lee"], "Movie": ["Red pen", "Blue ink"]},
        {"EAN": [4001, 4002], "Artikelnr.": ["a", "b"], "Bezeichnung": ["Red pen", "Blue ink"]},
        [("a", "Desk", "Red pen"), ("b", "Desk", "Blue ink")],
    ],
)
def test_values_confirm_the_id_and_the_title(items):
    assert read(LOG, items).catalogue.titles([0, 1]) == ["Blue ink", "Red pen"]


def test_a_row_number_gives_way_to_a_column_that_matches_better():
    items = {"id": [1, 2, 3], "nummer": [4, 3, 2], "title": ["Four", "Three", "Two"]}
    assert read({"user": [1, 1], "item": [2, 4]}, items).catalogue.titles([0, 1]) == ["Two", "Four"]


def test_a_name_gives_way_to_a_column_that_holds_far_more_items():
    items = {"product_id": [9, 4, 30, 11], "title": list("WXYZ"), "nummer": [4, 3, 2, 7]}
    assert read({"user": [1] * 4, "item": [2, 3, 4, 7]}, items).catalogue.titles([0, 1]) == ["Y", "X"]


def test_a_named_key_stands_against_a_lucky_column():
    items = {"product_id": [2, 3, 4, 90], "title": list("WXYZ"), "votes": [7, 4, 3, 2]}
    assert read({"user": [1] * 4, "item": [2, 3, 4, 7]}, items).catalogue.titles([0, 1]) == ["W", "X"]


@pytest.mark.parametrize("mark", [" > ", ">", " › ", " / "])
def test_each_level_of_a_category_path_is_a_label(mark):
    paths = [mark.join(["Desk", "Pens"]), mark.join(["Desk", "Ink/Toner"])]
    catalogue = read(LOG, {"item": ["b", "a"], "categoryId": [4, 5], "categoryPath": paths}).catalogue
    assert catalogue.groups()[0] == ["Desk", "Pens", "Ink/Toner"]
    assert matching(catalogue, "category=Pens", []).tolist() == [True, False, False]
    assert matching(catalogue, f"category={paths[1]}", []).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "prices",
    [
        ("2450.00 EUR", "8 EUR"),
        ("£2,450", "£8"),
        ("2.450 kr", "8,- kr"),
        ("2.450", "8"),
        ("R$ 2.450,00", "R$ 8"),
    ],
)
def test_prices(tmp_path, prices):
    path = saved(tmp_path, "item;price\nb;{}\na;{}\n".format(*prices))
    assert read(LOG, path).catalogue.numbers("price")[:2].tolist() == [2450, 8]


def test_variants_take_the_cells_of_their_products_first_row():
    items = {
        "Handle": ["pen", "pen", "ink", "ink"],
        "Title": ["Pen", "", "Ink", ""],
        "Variant SKU": ["b", "a", "c", "d"],
        "Variant Price": [3, None, 4, 5],
    }
    catalogue = read(LOG, items).catalogue
    assert catalogue.titles(np.arange(4)) == ["Pen", "Pen", "Ink", "Ink"]
    for price in "Variant Price", "price":
        assert matching(catalogue, f"{price}>0", []).tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    "items", [None, {"item": list("bac"), "price": [1, 2, 3]}, {"item": ["b"], "title": ["Bee"]}]
)
def test_the_words_in_a_log_reach_the_catalogue(items):
    log = LOG | {"product_name": ["Bee", "Ant", "Cat"], "description": ["flies", "digs", "naps"]}
    assert read(log, items).catalogue.text() == ["Bee flies", "Ant digs", "Cat naps"]


def test_a_title_in_a_log_must_belong_to_the_item():
    log = {"user": range(60), "item": [n % 3 for n in range(60)]}
    assert read(log | {"title": [f"Review {n}" for n in range(60)]}).catalogue.title_column is None
    assert read(log | {"name": [f"Thing {n % 3}" for n in range(60)]}).catalogue.title_column == "name"


def test_lists_of_text_as_polars_writes_them(tmp_path):
    pl.DataFrame({"item": ["b", "a"], "genres": [["x", "y"], ["y"]]}).write_ipc(tmp_path / "i.arrow")
    assert read(LOG, tmp_path / "i.arrow").catalogue.groups()[0] == ["x", "y"]


def test_odd_columns_get_one_error_or_no_role():
    assert read(LOG | {"description": [["a"], [], ["b"]]}).catalogue.title_column is None
    with pytest.raises(InputError, match="expected a column of text"):
        read(LOG, {"item": ["a"], "name": [b"\xff"]})
    with pytest.raises(InputError, match="no row has an item id"):
        read(None, vectors=pa.table({"item": [None], "x": [1]}))

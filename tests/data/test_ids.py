import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.data_views import read, saved

import broaden
from broaden import InputError
from broaden.cli import main
from broaden.data import arrow
from broaden.data.ids import GAPS, Ids, key_of

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def test_padded_numbers_are_other_ids_and_come_back_as_typed(tmp_path):
    data = read(saved(tmp_path, "user,item\n1,007\n1,7\n2,0x1F\n2,+7\n2,1.50\n"))
    assert data.items.values.to_pylist() == ["007", "7", "0x1F", "+7", "1.50"]
    assert data.users.values.to_pylist() == [1, 2]
    assert data.items.positions([7, "007", 7.0, "07"]).tolist() == [1, 0, 1, -1]


def test_frames_keep_their_kind_of_id():
    data = read(pd.DataFrame({"user": [17850.0, np.nan, 3.0], "item": ["1", "2", "3"]}))
    assert data.users.values.to_pylist() == [17850, 3]
    assert data.items.values.to_pylist() == ["1", "3"]


@pytest.mark.parametrize("fitted", [[5, 1], ["5", "1"], [5.0, 1.0], ["5.0", "1.0"]])
@pytest.mark.parametrize("asked", [1, "1", 1.0, "1.0", np.int16(1), np.float32(1), " 1"])
def test_one_id_in_any_form(fitted, asked):
    ids, _ = Ids.of(fitted)
    assert ids.positions([asked, None, "01"]).tolist() == [1, -1, -1]
    assert ids.encode(np.array([asked])).tolist() == [1]


def test_long_ids_stay_exact(tmp_path):
    data = read(saved(tmp_path, f"user,item\n{2**63 - 1},{2**70}\n{-(2**63)},{2**70 + 1}\n"))
    assert data.users.values.to_pylist() == [2**63 - 1, -(2**63)]
    assert data.items.values.to_pylist() == [str(2**70), str(2**70 + 1)]
    assert Ids.of(np.array([2**64 - 1], np.uint64))[0].texts([0]) == [str(2**64 - 1)]
    with pytest.raises(InputError, match="lost digits"):
        Ids.of([1e17])


def test_extending_keeps_codes_and_integers_where_it_can():
    ids, _ = Ids.of([5, 1])
    more = ids.extended(["1", "9", None])
    assert (more.values.to_pylist(), more.positions(["1", "9", None]).tolist()) == ([5, 1, 9], [1, 2, -1])
    assert more.extended(["x", 5]).values.to_pylist() == ["5", "1", "9", "x"]


def numbered(keys):
    codes = {}
    return [-1 if key in GAPS else codes.setdefault(key, len(codes)) for key in keys]


@QUICK
@given(st.lists(st.lists(st.integers(-5, 20) | st.integers(-(2**63), 2**63 - 1), max_size=20), max_size=3))
def test_integers_are_numbered_by_first_appearance(pieces):
    values = [value for piece in pieces for value in piece]
    ids, codes = Ids.of(pa.chunked_array(pieces, pa.int64()))
    assert codes.tolist() == numbered(values)
    assert ids.plain(codes) == values


@QUICK
@given(st.lists(st.text("01.,- aN", max_size=4), max_size=30))
def test_columns_and_single_values_agree_on_which_ids_are_one(texts):
    ids, codes = Ids.of(texts)
    assert codes.tolist() == numbered(map(key_of, texts)) == ids.positions(texts).tolist()


@pytest.mark.parametrize("values", [[1, None, 3, 4], [True, None, False, True], [0.5, None, 2.0, 1.0]])
def test_arrow_slices_with_nulls_convert(values):
    column = pa.chunked_array([pa.array(values)[1:], pa.array(values)[:1]])
    assert arrow.to_numpy(column, values[0]).tolist() == [values[0], *values[2:], values[0]]


def test_integers_stay_integers_after_text_has_joined_them(tmp_path):
    log = saved(tmp_path, "user,item\n1,5\n1,6\n2,5\n")
    items = saved(tmp_path, "item,title\n5,A\n6,B\ngift-card,C\n007,D\n", "items.csv")
    broaden.fit(log, "popular", items=items).save(tmp_path / "m")
    assert broaden.load(tmp_path / "m").data.items.plain(np.arange(4)) == [5, 6, "gift-card", "007"]
    assert main(["recommend", str(tmp_path / "m"), "--user", "2", "-o", str(tmp_path / "l.json")]) == 0
    assert json.loads((tmp_path / "l.json").read_text())[0]["item"] == 6


def test_text_too_long_for_ordinary_strings_is_held_in_large_ones(monkeypatch):
    monkeypatch.setattr(arrow, "MAX_STRING_BYTES", 100)
    column = arrow.from_texts(["abcdef", "b"] * 50)
    assert column.type == arrow.plain(column).type == pa.large_string()
    assert Ids.of(column)[1].tolist() == [0, 1] * 50


@pytest.mark.parametrize("option", ["--after", "--exclude", "--allow", "--pin", "--liked", "--user"])
def test_commas_part_ids_on_the_command_line(option, tmp_path, capsys):
    log = saved(tmp_path, "user,item\n2,2\n3,2\n3,3\n4,4\n4,5\n")
    user = [] if option == "--user" else ["--user", "new"]

    def lists(*words):
        assert main(["recommend", str(log), "--predictor", "popular", *user, *words]) == 0
        return capsys.readouterr().out

    assert lists(option, "2,3") == lists(option, "2", option, "3") != lists(option, "2")


def test_a_known_id_keeps_its_comma(tmp_path, capsys):
    log = saved(tmp_path, 'user,item\n1,"Milk, skimmed"\n1,Milk\n')
    assert main(["recommend", str(log), "--user", "new", "--exclude", "Milk, skimmed"]) == 0
    assert [line.split(",")[1] for line in capsys.readouterr().out.splitlines()] == ["item", "Milk"]


@pytest.mark.parametrize(("first", "pins"), [("book", ["book", "i7"]), ("sku", ["i7"])])
def test_tune_stores_a_first_pin_that_looks_like_a_header(first, pins, planted, tmp_path):
    log = planted.to_pandas().replace({"item": {"i3": "book"}})
    model = broaden.tune(log, "5%", predictor="popular", pin=saved(tmp_path, f"{first}\ni7\n")).model
    assert model._fitted.defaults["pin"] == pins

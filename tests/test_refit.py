"""`refit` repeats a model's choices on newer data, and refuses what would make it worse."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from support.timed import news

import broaden
from broaden.cli import main

RELEASED = Path(__file__).parent / "released"


def test_it_gives_what_the_same_fit_would(planted, planted_items):
    log = planted.rename_columns(["a", "b", "c", "when"])
    options = {"user_column": "a", "item_column": "b", "rating_column": "c", "time_column": "none"}
    options |= {"like_from": 5, "k": 7, "repeats": True, "similarity": "categories", "seed": 3}
    old = broaden.fit(log[:5000], "neighbours", items=planted_items, **options)
    fresh = broaden.fit(log, "neighbours", items=planted_items, **options)
    for new in old.refit(log, items=planted_items), old.refit(log).refit(log):
        assert new.recommend(variety=0.4, where="price>7") == fresh.recommend(variety=0.4, where="price>7")
    changed = old.refit(log, predictor="popular", repeats=False).refit(log)
    assert changed.predictor.name == "popular"
    assert not changed.settings().repeats


def test_variants_and_vectors_stay_unless_given(planted, planted_items):
    table = planted_items.append_column("handle", pa.array(np.arange(210) // 2))
    vectors = np.random.default_rng(0).normal(size=(210, 4))
    old = broaden.fit(planted, "ease", items=table, vectors=vectors, variants="handle", time_column="none")
    for new in old.refit(planted), old.refit(planted, items=table):
        assert new.recommend("u1", variety=0.5) == old.recommend("u1", variety=0.5)


def test_a_log_that_describes_its_items_brings_the_new_titles(planted):
    def titled(prefix):
        return planted.append_column("title", pc.binary_join_element_wise(prefix, planted["item"], " "))

    new = broaden.fit(titled("Old"), "popular").refit(titled("New"))
    assert new.data.catalogue.titles([0])[0].startswith("New")


def test_the_command_tunes_again_with_the_rules(planted, planted_items, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"old": planted[:5000], "new": planted, "items": planted_items}.items():
        pyarrow.csv.write_csv(table, f"{name}.csv")
    options = ["--items", "items.csv", "--predictor", "popular", "--time-column", "none", "-n", "5"]
    options += ["--max-loss", "20%", "--favour", "reach", "--value", "price", "--repeats"]
    options += ["--where", "price>6", "--cap", "brand=2", "--exclude", "i3"]
    assert main(["tune", "old.csv", *options, "-o", "model"]) == 0
    assert main(["tune", "new.csv", *options, "-o", "fresh"]) == 0
    assert main(["refit", "model", "new.csv", "--items", "items.csv"]) == 0
    new, fresh = broaden.load("model"), broaden.load("fresh")
    assert new.settings().reach > 0
    assert new.recommend() == fresh.recommend()
    before = Path("model").read_bytes()
    pyarrow.csv.write_csv(planted[:2000], "new.csv")
    assert main(["refit", "model", "new.csv"]) == 2
    assert Path("model").read_bytes() == before


@pytest.mark.parametrize(
    ("stump", "cause"),
    [
        (lambda log, items: (log[:2000], items), "2,000 interactions"),
        (lambda log, items: (log.drop_columns("rating"), items), "no rating column"),
        (lambda log, items: (log.sort_by("time")[:4000], items), "0 interactions since 2020-09-17"),
        (lambda log, items: (log, items[:40]), "40 liked items with a row in the item table"),
    ],
)
def test_a_stump_is_refused_unless_forced(planted, planted_items, stump, cause):
    old = broaden.fit(planted, "popular", items=planted_items)
    log, items = stump(planted, planted_items)
    with pytest.raises(broaden.InputError, match=f"{cause}.*--force"):
        old.refit(log, items=items)
    assert old.refit(log, items=items, force=True).recommend("u1").num_rows == 20


def test_a_model_that_falls_behind_trending_is_refused_once():
    log = news()
    timeless = log.set_column(2, "time", pa.array(np.random.default_rng(0).permutation(log["time"])))
    old = broaden.fit(timeless, "popular")
    with pytest.raises(broaden.InputError, match="less accurate than trending"):
        old.refit(log)
    assert old.refit(log, force=True).refit(log).predictor.name == "popular"


def test_without_times_the_rival_is_popularity(planted, planted_items):
    log, ids = planted.drop_columns("time"), np.random.default_rng(0).permutation(planted_items["item"])
    old = broaden.fit(log, "content", items=planted_items)
    with pytest.raises(broaden.InputError, match="less accurate than popular"):
        old.refit(log, items=planted_items.set_column(0, "item", pa.array(ids)))


def test_an_older_file_gives_what_it_stores_and_says_what_it_lacks(planted, tmp_path, caplog):
    path = shutil.copy(RELEASED / "format-1/tuned.broaden", tmp_path)
    old = broaden.load(path)
    new = old.refit(planted, force=True)
    assert new.predictor.name == old.predictor.name
    assert vars(new.settings()) == vars(old.settings())
    assert "--date-format, give them once" in caplog.text
    assert "--max-loss" in caplog.text
    tuned = new.refit(planted, max_loss="5%")
    caplog.clear()
    tuned.refit(planted)
    assert "predates" not in caplog.text

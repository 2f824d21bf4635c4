"""Whatever runs on the cluster must give what one machine gives."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.lists import search_results
from support.timed import news

import broaden
from broaden import InputError

pytestmark = pytest.mark.xdist_group("spark")

DIALS = {"n": 8, "variety": 0.5, "reach": 0.4}


def lists_of(table):
    table = table.toArrow() if hasattr(table, "toArrow") else table
    found = {}
    for row in table.sort_by("rank").to_pylist():
        found.setdefault(row.pop("user"), []).append(row)
    return found


def assert_same(ours, expected, share=1.0):
    """`share` leaves room for near-ties, where sums were added up in another order."""
    ours, expected = lists_of(ours), lists_of(expected)
    assert ours.keys() == expected.keys()
    same = [
        ours[user] == [row | {"score": pytest.approx(row["score"], rel=2e-3)} for row in rows]
        for user, rows in expected.items()
    ]
    assert np.mean(same) >= share


def assert_same_audit(ours, expected):
    assert ours == pytest.approx(dict(expected), abs=1e-5)
    assert [row["item"] for row in ours.top_items] == [row["item"] for row in expected.top_items]


@pytest.fixture(scope="module")
def ratings(planted):
    """In the order in which a cluster numbers the items, which settles exact ties."""
    return planted.sort_by("item")


@pytest.fixture(scope="module")
def frame(spark):
    def shuffled(table, partitions=2):
        rows = table.take(np.random.default_rng(partitions).permutation(len(table)))
        return spark.createDataFrame(rows).coalesce(partitions)

    return shuffled


@pytest.fixture(scope="module")
def history(frame, ratings):
    return frame(ratings)


@pytest.fixture(scope="module")
def model(ratings, planted_items):
    return broaden.fit(ratings, items=planted_items)


@pytest.fixture(scope="module")
def candidates(model):
    """With many ties."""
    found = model.recommend(n=30).sort_by("item")
    return found.select(["user", "item"]).append_column("score", pc.round(found["score"], 2))


@pytest.fixture
def large(monkeypatch):
    """Our 200 items take the paths of a large catalogue."""
    monkeypatch.setattr("broaden.similarity.space.TABLE_LIMIT", 50)
    monkeypatch.setattr("broaden.similarity.clusters._ROUNDS", 2)
    monkeypatch.setattr("broaden.spark.products._PRODUCTS_A_BLOCK", 8000)


def test_recommend_for_ids(frame, model):
    users = [f"u{user}" for user in range(0, 300, 3)] + ["stranger"]
    asked = frame(pa.table({"id": [*users, "u0", None]}))
    settings = DIALS | {"explain": True, "caps": {"brand": 2}, "pin": "i205", "where": "price<16"}
    excluded = ["i0", "i1", "i2"]
    ours = broaden.spark.recommend(model, asked, exclude=frame(pa.table({"item": excluded})), **settings)
    assert_same(ours, model.recommend(users, exclude=excluded, **settings))


def test_recommend_for_histories_that_the_model_never_saw(frame, model, ratings, tmp_path):
    model.save(tmp_path / "model.broaden")
    renamed = ratings.set_column(0, "user", pc.utf8_upper(ratings["user"]))
    unknown = pa.table({"user": ["U1", "LOST"], "item": ["?", "?"], "rating": [5.0, 5.0], "time": [1, 1]})
    ours = broaden.spark.recommend(
        tmp_path / "model.broaden", frame(pa.concat_tables([renamed, unknown])), **DIALS
    )
    expected = model.recommend([*pc.unique(ratings["user"]).to_pylist(), "lost"], **DIALS)
    assert_same(ours, expected.set_column(0, "user", pc.utf8_upper(expected["user"])))


def test_the_default_with_times_is_that_of_one_machine(frame):
    log = news().sort_by("item")
    ours, local = broaden.spark.fit(frame(log)), broaden.fit(log)
    assert ours.predictor.name == local.predictor.name == "next"
    np.testing.assert_allclose(ours.data.trend.counts, local.data.trend.counts, rtol=1e-4, atol=1e-4)
    histories = log.filter(pc.less(log["user"], 100))
    listed = broaden.spark.recommend(ours, frame(histories), n=3, explain=True)
    assert_same(listed, local.recommend(pc.unique(histories["user"]), n=3, explain=True), share=0.9)


def test_rules_and_audiences_are_those_of_one_machine(frame, ratings, planted_items):
    model = broaden.fit(ratings, "ease", items=planted_items)
    told = model.recommend(n=2).select(["user", "item"])
    rules = {
        "n": 8,
        "floors": {"genres=Horror": 2},
        "shares": {"brand=brand1": 0.3},
        "titles": True,
        "reach": 0.3,
    }
    rules |= {"reach_by": "brand", "boost": {"price>15": 0.5}}
    ours = broaden.spark.recommend(model, frame(ratings), exclude=frame(told), **rules)
    assert_same(ours, model.recommend(exclude=told, **rules))
    ours = broaden.spark.audience(
        model, frame(ratings), ["i1", "i6", "i201"], 9, per_user=1, exclude=frame(told)
    )
    expected = model.audience(["i1", "i6", "i201"], 9, per_user=1, exclude=told)
    assert ours.toArrow()["score"].to_pylist() == pytest.approx(expected["score"].to_pylist())
    assert ours.toArrow()["user"].to_pylist()[:9] == expected["user"].to_pylist()[:9]


def test_variants_count_as_one(frame, candidates, ratings, planted_items):
    options = {"items": planted_items, "variants": "price", "n": 8}
    assert_same(broaden.spark.rerank(frame(candidates), **options), broaden.rerank(candidates, **options))
    model = broaden.spark.fit(frame(ratings), "popular", items=planted_items, variants="price")
    assert len({int(item[1:]) % 13 for item in model.recommend(history=["i0"])["item"].to_pylist()}) == 12


def test_rerank_leaves_the_callers_model_as_it_was(frame, candidates, ratings):
    model = broaden.fit(ratings)
    broaden.spark.rerank(frame(candidates), reranker=model)
    assert model.recommend(variety=0.8).equals(broaden.fit(ratings).recommend(variety=0.8))


def test_rerank_balances_one_sample_whatever_the_partitioning(spark, frame, candidates, ratings, monkeypatch):
    for module in ("pipeline.calibration", "spark.lists"):
        monkeypatch.setattr(f"broaden.{module}.SAMPLE", 120)
        monkeypatch.setattr(f"broaden.{module}.SCALE_SAMPLE", 40)
    numbered = candidates.set_column(0, "user", pc.utf8_slice_codeunits(candidates["user"], 1).cast("int32"))
    expected = broaden.rerank(numbered, ratings, **DIALS)
    try:
        for partitions in (1, 5):
            spark.conf.set("spark.sql.shuffle.partitions", partitions)
            assert_same(broaden.spark.rerank(frame(numbered, partitions), ratings, **DIALS), expected)
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", 2)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "profile", "explain": True, "repeats": False, "key": "mean-rating"},
        {"method": "calibrated", "pin": "new"},
    ],
    ids=["profile", "calibrated"],
)
def test_rerank_with_a_history_on_the_cluster(frame, candidates, history, ratings, settings):
    ours = broaden.spark.rerank(frame(candidates), history, **DIALS, **settings)
    assert_same(ours, broaden.rerank(candidates, ratings, **DIALS, **settings), 0.97)


def test_rerank_with_a_stored_reranker(frame, candidates, planted_items):
    reranker = broaden.fit_reranker(candidates, items=planted_items, n=8)
    few, settings = candidates.filter(pc.field("user") < "u12"), DIALS | {"method": "dpp", "page": 2}
    assert_same(
        broaden.spark.rerank(frame(few), reranker=reranker, **settings), reranker.rerank(few, **settings)
    )


def test_a_feed_goes_on_after_a_frame_in_any_order(frame, candidates, planted_items):
    reranker = broaden.fit_reranker(candidates, items=planted_items, n=8)
    few, settings = candidates.filter(pc.field("user") < "u12"), DIALS | {"spacing": {"brand": 3}}
    shown = frame(reranker.rerank(few, **settings).sort_by("item"))
    ours = broaden.spark.rerank(frame(few), reranker=reranker, after=shown, **settings)
    assert_same(ours, reranker.rerank(few, page=2, **settings))


def assert_same_model(ours, expected, ratings):
    assert not len(ours.data.users) and not len(ours.data.histories.items)
    everything = np.arange(len(ours.data.items), dtype=np.int32)
    spaces = [
        one._fitted.calibration.similarity.space.between(everything, everything) for one in (ours, expected)
    ]
    np.testing.assert_allclose(*spaces, atol=1e-5)
    np.testing.assert_array_equal(
        *(one._fitted.calibration.similarity.clusters.labels for one in (ours, expected))
    )
    np.testing.assert_array_equal(
        ours._fitted.calibration.popularity.get(), expected._fitted.calibration.popularity.get()
    )
    histories = expected.data.histories
    for settings in ({"n": 199}, DIALS, DIALS | {"method": "clusdiv", "reach_method": "popularity"}):
        lists = [one._fitted.lists(histories, **settings) for one in (ours, expected)]
        assert np.isclose(lists[0].scores, lists[1].scores, rtol=2e-3, atol=1e-5).mean() > 0.97


def test_fit_gives_a_model_that_serves_anywhere(history, ratings, planted_items, tmp_path):
    history, ratings = history.drop("time"), ratings.drop_columns("time")
    broaden.spark.fit(history, items=history.sparkSession.createDataFrame(planted_items)).save(
        tmp_path / "model.broaden"
    )
    ours = broaden.load(tmp_path / "model.broaden")
    expected = broaden.fit(ratings, items=planted_items)
    assert ours.predictor.name == expected.predictor.name == "content-fill"
    assert_same_model(ours, expected, ratings)
    assert_same(broaden.spark.recommend(ours, history, **DIALS), expected.recommend(**DIALS), 0.9)
    assert_same(ours.recommend("stranger", n=5), expected.recommend("stranger", n=5))
    with pytest.raises(InputError, match="holds no users"):
        broaden.spark.recommend(ours, history.select("user"))


def test_fit_of_a_large_catalogue(history, ratings, planted_items, large, monkeypatch):
    monkeypatch.setattr("broaden.spark.products._CELLS_A_STRIPE", 900)
    monkeypatch.setattr("broaden.spark.logs._FEEDBACK_ROWS", 500)
    options = {"head": 40, "items": planted_items, "similarity": "both", "clusters": 4, "half_life": 2}
    ours = broaden.spark.fit(history, "ease-neighbours", **options)
    assert_same_model(ours, broaden.fit(ratings, "ease-neighbours", **options), ratings)


@pytest.mark.parametrize("counts", [False, True], ids=["ratings", "play-counts"])
def test_fit_item_knn(frame, ratings, planted_items, counts):
    if counts:
        ratings = ratings.set_column(2, "rating", pa.array(np.random.default_rng(0).zipf(1.8, len(ratings))))
    options = {"k": 10, "items": planted_items, "similarity": "categories"}
    ours = broaden.spark.fit(frame(ratings), "item-knn", **options)
    assert (ours.data.feedback.scale is None) == counts
    assert_same_model(ours, broaden.fit(ratings, "item-knn", **options), ratings)


def test_spark_als_becomes_a_model_and_gives_candidates(frame, ratings):
    from pyspark.ml.recommendation import ALS

    clicks = pa.table(
        {name: pc.utf8_slice_codeunits(ratings[name], 1).cast("int32") for name in ("user", "item")}
    )
    log = frame(clicks)
    learner = ALS(rank=4, maxIter=2, implicitPrefs=True, alpha=5, numUserBlocks=1, numItemBlocks=1)
    als = learner.fit(log.selectExpr("*", "1 as rating"))
    ours = broaden.spark.fit(log, als)
    user_factors, item_factors = (
        dict(factors.collect()) for factors in (als.userFactors, als.itemFactors)
    )  # Spark solves for the users last, as folding a history in does
    for row in ours.recommend(history=clicks.filter(pc.field("user") == 7), n=10).to_pylist():
        assert row["score"] == pytest.approx(np.dot(user_factors[7], item_factors[row["item"]]), abs=1e-3)

    nested = als.recommendForAllUsers(20).cache()
    flat = nested.selectExpr("user", "inline(recommendations)").toArrow().sort_by("item")
    assert_same(broaden.spark.rerank(nested, reranker=ours, **DIALS), ours.rerank(flat, **DIALS))


@pytest.fixture(scope="module")
def audited(ratings, planted_items):
    """Lists of several lengths, for most of the held-out users."""
    later = np.random.default_rng(0).random(len(ratings)) < 0.25
    train, held_out = ratings.filter(~later), ratings.filter(later)
    lists = broaden.fit(train, items=planted_items).recommend(
        [f"u{user}" for user in range(20, 305)], **DIALS
    )
    return lists.filter((pc.field("rank") < 3) | (pc.field("user") < "u8")), train, held_out


def test_audit_with_a_history_on_the_driver(frame, audited, planted_items):
    lists, train, held_out = audited
    options = {"items": planted_items, "full": True, "value": "price", "n": 6}
    ours = broaden.spark.audit(frame(lists), train, frame(held_out), **options)
    assert_same_audit(ours, broaden.audit(lists, train, held_out, **options))


def test_audit_with_a_history_on_the_cluster(frame, audited, planted_items):
    ours = broaden.spark.audit(*map(frame, audited), planted_items, reach_by="brand")
    assert_same_audit(ours, local := broaden.audit(*audited, planted_items, reach_by="brand"))
    assert ours.providers == local.providers and len(ours.providers) == 8


@pytest.mark.parametrize("tabled_items", [50, 500])
def test_audit_of_many_pairs(frame, audited, large, monkeypatch, tabled_items):
    monkeypatch.setattr("broaden.spark.distances._FEW_PAIRS", 0)
    monkeypatch.setattr("broaden.similarity.space.TABLE_LIMIT", tabled_items)
    lists, train, _ = audited
    ours = broaden.spark.audit(frame(lists), frame(train), new_items=True)
    assert_same_audit(ours, broaden.audit(lists, train, new_items=True))


def test_audit_of_many_lists_that_share_few_items(frame, ratings):
    lists = broaden.fit(ratings, "popular").recommend(n=5)
    assert_same_audit(broaden.spark.audit(frame(lists), frame(ratings)), broaden.audit(lists, ratings))


def test_bad_input_gets_one_line(frame, history, model, candidates, ratings):
    twice = pa.table({"user": ["a", "a"], "item": ["i1", "i1"], "rank": [1, 2]})
    refusals = {
        "^lists: item 'i1' is listed twice for user 'a'$": lambda: broaden.spark.audit(frame(twice), ratings),
        "needs a rank or score": lambda: broaden.spark.audit(frame(twice).drop("rank"), ratings),
        "expected a Spark DataFrame": lambda: broaden.spark.rerank(candidates),
        "variety must be": lambda: broaden.spark.recommend(model, history, variety=2),
        "choose from ease,": lambda: broaden.spark.fit(history, "svd"),
        "no parameter 'measure'": lambda: broaden.spark.fit(history, "item-knn", measure="pearson"),
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()


def test_the_page_runs(spark, tmp_path):
    from broaden.io.demo import demo_tables

    page = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    code, names = "".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL)), {}
    ratings = demo_tables()[0]
    pq.write_table(ratings.filter(pc.field("user") <= 100), tmp_path / "ratings")
    exec(
        code.replace("s3a://shop", str(tmp_path)).replace('"model.broaden"', repr(str(tmp_path / "m"))), names
    )
    assert (names["report"]["users"], names["report"]["n"]) == (100, 10)


def test_lists_survive_a_killed_executor(frame, candidates, ratings, tmp_path):
    ours, marker = broaden.spark.rerank(frame(candidates), ratings, **DIALS), tmp_path / "killed"

    def kill_once(batches):
        for batch in batches:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                yield batch
            else:  # a Python worker's grandparent is its executor
                executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
                assert "CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_text()
                marker.write_text(str(executor))
                os.kill(executor, signal.SIGKILL)

    if not Path("/proc/self/stat").exists():
        pytest.skip("finds the executor through /proc")
    assert_same(ours.mapInArrow(kill_once, ours.schema), broaden.rerank(candidates, ratings, **DIALS))
    assert marker.read_text()


def test_queries_get_cover_with_vectors_that_are_given_apart(spark):
    table, _, vectors = search_results(queries=12)
    table, given = table.drop_columns("embedding"), {"vectors": vectors[0], "n": 5, "variety": 0.5}
    found = broaden.spark.rerank(spark.createDataFrame(table), **given)
    assert_same(found, broaden.rerank(table, method="cover", **given))


def test_candidates_bring_their_own_vectors(spark):
    table = search_results(queries=12)[0]
    found = broaden.spark.rerank(spark.createDataFrame(table), n=5, variety=0.5)
    assert_same(found, broaden.rerank(table, n=5, variety=0.5))

"""`broaden.spark` on a local cluster of two executors, beside what one would write without it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import long_tail
from benchmarks.harness import duration, print_table, timed

JOBS = "rerank", "audit"
N, POOL, DIMENSIONS, ITEMS = 20, 100, 64, 20_000
RERANK_USERS = 60_000
INTERACTIONS = 1_000_000
CORES = 2

_HEADER = ["Job", "broaden", "Peer", "Ratio", "Result: ours", "Peer's"]
_SQL = {
    "ndcg": """
        SELECT avg(coalesce(gain, 0) / ideal) FROM
          (SELECT user, aggregate(sequence(1, least(count(*), 20)), 0d, (s, r) -> s + 1 / log2(r + 1)) ideal
           FROM held_out GROUP BY user)
          LEFT JOIN (SELECT user, sum(1 / log2(rank + 1)) gain FROM lists JOIN held_out USING (user, item)
                     GROUP BY user) USING (user)""",
    "novelty": """
        SELECT avg(log2((SELECT count(DISTINCT user) FROM history) / users))
        FROM lists JOIN (SELECT item, count(*) users FROM history GROUP BY item) USING (item)""",
    "coverage": "SELECT (SELECT count(DISTINCT item) FROM lists) / count(DISTINCT item) FROM history",
    "ild": """
        WITH counts AS (SELECT item, count(*) users FROM history GROUP BY item),
          units AS (SELECT user, item, 1 / sqrt(users) x FROM history JOIN counts USING (item)
                    LEFT SEMI JOIN lists USING (item)),
          cosines AS (SELECT a.item i, b.item j, sum(a.x * b.x) s
                      FROM units a JOIN units b ON a.user = b.user AND a.item < b.item GROUP BY ALL),
          pairs AS (SELECT a.item i, b.item j
                    FROM lists a JOIN lists b ON a.user = b.user AND a.item < b.item)
        SELECT 1 - avg(coalesce(s, 0)) FROM pairs LEFT JOIN cosines USING (i, j)""",
}


def run(data: Path, *jobs: str) -> None:
    rows = {"rerank": _rerank_row, "audit": _audit_row}
    with tempfile.TemporaryDirectory() as folder, _cluster() as spark:
        print_table(_HEADER, (rows[job](spark, Path(folder)) for job in jobs or JOBS))


@contextmanager
def _cluster() -> Iterator[Any]:
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, PYTHONWARNINGS="ignore")
    settings = {
        "spark.master": f"local-cluster[{CORES},1,2048]",
        "spark.executor.memory": "2g",
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": str(2 * CORES),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    work = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent, "work")
    own = work / session.sparkContext.applicationId
    try:
        yield session
    finally:
        session.stop()
        shutil.rmtree(own, ignore_errors=True)  # the executors' copies of the models


def _read(spark: Any, path: Path, table: pa.Table | None = None) -> Any:
    if table is not None:
        pq.write_table(table, path, row_group_size=250_000)
    return spark.read.parquet(str(path))


def _consume(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def _rerank_row(spark: Any, folder: Path) -> list[str]:
    """Both run MMR on the same vectors, after a warm-up on a hundredth of the users."""
    import broaden.spark

    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(ITEMS, DIMENSIONS)).astype(np.float32)
    items = (
        rng.integers(ITEMS, size=(RERANK_USERS, 1)) + rng.integers(1, 200, (RERANK_USERS, POOL)).cumsum(1)
    ) % ITEMS
    columns = {
        "user": np.arange(RERANK_USERS).repeat(POOL),
        "item": items.ravel(),
        "score": rng.random(items.size),
    }
    candidates = _read(spark, folder / "candidates.parquet", pa.table(columns))
    shared = spark.sparkContext.broadcast(vectors)

    def one_list(rows):
        import pyversity

        picks = pyversity.diversify(
            shared.value[rows["item"].to_numpy()], rows["score"].to_numpy(), N, "mmr", 0.5
        )
        return rows.iloc[picks.indices].assign(rank=np.arange(1, N + 1))

    def ours(frame: Any) -> Any:
        return broaden.spark.rerank(frame, vectors=vectors, n=N, method="mmr", variety=0.5)

    def peer(frame: Any) -> Any:
        return frame.groupBy("user").applyInPandas(one_list, "user long, item long, score double, rank long")

    seconds = []
    for job in (ours, peer):
        _consume(job(candidates.where(f"user < {RERANK_USERS // 100}")))
        seconds.append(timed(lambda job=job: _consume(job(candidates)), runs=4, budget=20)[0])
    job = f"MMR for {RERANK_USERS:,} users, {POOL} candidates each"
    return _row(job, seconds, "pyversity in `applyInPandas`")


def _row(job: str, seconds: list[float], peer: str, results: Any = ("", "")) -> list[str]:
    ratio = seconds[1] / seconds[0]
    times = duration(seconds[0]), f"{peer} {duration(seconds[1])}"
    return [job, *times, f"{ratio:.1f}×", *results]


def _generated(spark: Any, folder: Path, interactions: int) -> tuple[Path, Any, Any]:
    paths = [folder / f"{interactions}-{name}.parquet" for name in ("history", "held-out")]
    long_tail.write(interactions, *paths)
    return paths[0], *(_read(spark, path) for path in paths)


def _audit_row(spark: Any, folder: Path) -> list[str]:
    """SQL works out four figures. `audit` gives those, a dozen more, and intervals."""
    import broaden.spark

    path, history, held_out = _generated(spark, folder, INTERACTIONS)
    lists = _read(spark, folder / "lists.parquet", broaden.fit(path).recommend(n=N, variety=0.4))
    for name, frame in {"lists": lists, "history": history, "held_out": held_out}.items():
        frame.createOrReplaceTempView(name)
    ours = timed(lambda: broaden.spark.audit(lists, history, held_out), runs=2, budget=20)
    peer = timed(lambda: {name: spark.sql(query).first()[0] for name, query in _SQL.items()}, 2, 10)
    results = [", ".join(f"{name} {found[name]:.4f}" for name in _SQL) for _, found in (ours, peer)]
    return _row(f"audit with {INTERACTIONS:,} interactions", [ours[0], peer[0]], "Spark SQL", results)

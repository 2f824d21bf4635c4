"""broaden on Spark DataFrames. Executors run the one pipeline, on parts of whole users."""

from importlib.util import find_spec

if not find_spec("pyspark"):
    raise ModuleNotFoundError("broaden.spark needs PySpark: pip install pyspark pandas", name="pyspark")

from broaden.spark.auditing import audit
from broaden.spark.fitting import fit
from broaden.spark.lists import audience, recommend, rerank

__all__ = ["audience", "audit", "fit", "recommend", "rerank"]

"""What an editor and a type checker see of the public calls."""

import dataclasses
import doctest
import inspect
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import broaden
from broaden import options
from broaden.data.reading import Reading
from broaden.data.settings import Settings
from broaden.predictors import PREDICTORS

# Each takes further keywords in place of the braces.
DIALLED = [
    "model.recommend(1, {})",
    "model.batches({})",
    "model.similar(12, {})",
    "model.rerank('c.csv', {})",
    "model.settings({})",
    "reranker.rerank('c.csv', {})",
    "broaden.load('m.broaden').recommend({})",
    "broaden.tune('r.csv').model.recommend({})",
    "broaden.rerank('c.csv', 'r.csv', {})",
    "broaden.reranking.rerank_batches('c.csv', {})",
    "broaden.diversify([1.0], [[1.0]], {})",
    "broaden.spark.recommend(model, frame, {})",
    "broaden.spark.rerank(frame, reranker=model, {})",
]
UNDIALLED = [
    "broaden.fit('r.csv', {})",
    "broaden.fit_reranker('c.csv', {})",
    "broaden.evaluate('r.csv', {})",
    "broaden.tune('r.csv', {})",
    "broaden.audit('l.csv', 'r.csv', {})",
    "broaden.load_dataset('ml-1m', {})",
    "broaden.spark.fit(frame, {})",
    "broaden.spark.audience(model, frame, [1], {})",
    "broaden.spark.audit(frame, frame, {})",
]
PREAMBLE = """\
from typing import Any, assert_type
import polars
import broaden
frame: Any
model = broaden.fit("r.csv", "als", factors=8, items=[{"item": 1}], half_life="12h")
reranker = broaden.fit_reranker("c.csv", history="r.csv")
model.recommend([1, 2], n=5, where=["price<20"], caps={"brand": 1}, pin=7).to_pylist()
assert_type(broaden.fit(polars.DataFrame()).recommend(history={12: 5}), polars.DataFrame)
assert_type(broaden.rerank(polars.DataFrame()), polars.DataFrame)
assert_type(broaden.evaluate(polars.DataFrame()).table, polars.DataFrame)
assert_type(broaden.tune("r.csv").confirmed, bool)
""".splitlines()


@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_mypy_passes_right_calls_and_catches_wrong_ones(tmp_path):
    right = [call.format("variety=0.3") for call in DIALLED] + [c.format("like_from=4") for c in UNDIALLED]
    mistakes = "varity=0.3", 'variety="much"', 'like_from="much"'
    wrong = [call.format(mistake) for call in DIALLED + UNDIALLED for mistake in mistakes] + ["broaden.fitt"]
    (tmp_path / "script.py").write_text("\n".join(PREAMBLE + right + wrong))
    command = [sys.executable, "-m", "mypy", "--ignore-missing-imports", "script.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line) for line in re.findall(r"^script.py:(\d+): error", output, re.MULTILINE)}
    first = len(PREAMBLE + right) + 1
    assert flagged == set(range(first, first + len(wrong))), output


def test_the_typed_keywords_are_those_that_the_code_takes():
    settings = {field.name for field in dataclasses.fields(Settings)}
    assert {*options.ListOptions.__annotations__, "n", "variety", "reach"} == settings
    assert set(options.ReadOptions.__annotations__) == {field.name for field in dataclasses.fields(Reading)}
    taken = [list(inspect.signature(kind.fit).parameters.values())[2:] for kind in PREDICTORS.values()]
    names = {each.name for own in taken for each in own if each.kind is not each.VAR_KEYWORD}
    assert set(options.PredictorOptions.__annotations__) == names


def public_calls():
    functions = [getattr(broaden, name) for name in broaden.__all__] + [broaden.reranking.rerank_batches]
    methods = [getattr(broaden.Model, name) for name in dir(broaden.Model) if not name.startswith("_")]
    return [call for call in functions + methods if inspect.isfunction(call)]


@pytest.mark.parametrize("call", public_calls(), ids=lambda call: call.__name__)
def test_a_public_call_names_its_parameters_and_its_example_runs(call, demo_folder, tmp_path, monkeypatch):
    text = inspect.getdoc(call)
    assert all(
        re.search(rf"\b{name}\b", text) for name in inspect.signature(call).parameters if name != "self"
    )
    assert "Returns\n---" in text or inspect.signature(call).return_annotation is None
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {"broaden": broaden, "model": broaden.fit("ratings.csv")}
    example = doctest.DocTestParser().get_doctest(text, names, call.__name__, None, None)
    assert example.examples and not doctest.DocTestRunner().run(example).failed

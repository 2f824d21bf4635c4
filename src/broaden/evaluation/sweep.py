"""`evaluate`: fit on one side of a split, score once, and measure every method along its dial."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from numbers import Integral, Real
from typing import Any, Unpack

from broaden._numeric.progress import notes
from broaden.data.frames import kind_of
from broaden.data.reading import split_options
from broaden.data.settings import NAMES, Settings
from broaden.errors import InputError, check_number, choose
from broaden.evaluation.budget import FAVOURS, share_of
from broaden.evaluation.choice import Chooser
from broaden.evaluation.commands import Origin
from broaden.evaluation.curves import STEPS, Curve, curves_of
from broaden.evaluation.decision import Decision
from broaden.evaluation.evaluation import Evaluation
from broaden.evaluation.exposure import Labels
from broaden.evaluation.measures import ListMeasures
from broaden.evaluation.measuring import Bench, Measured
from broaden.evaluation.protocols import PROTOCOLS
from broaden.evaluation.splits import Split, given_split, make_splits, usual_split
from broaden.evaluation.subject import Subject, read_subject
from broaden.io.judgements import read_held_out
from broaden.io.rules import with_rules_read
from broaden.options import EvaluateOptions, Frame, ItemValues, PlainTable, Table
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.fitting import fit_model
from broaden.reranking import Ranker

__all__ = ["Evaluation", "evaluate"]

USERS = 10_000
MOST_FOLDS = 100
_SWEPT = {"method", "reach_method", "variety", "reach", "cluster_cap", "bound", "weight", "rank_threshold"}
_OF_LOGS = (
    "event_weights",
    "like_from",
    "half_life",
    "unrated",
    "rating_column",
    "time_column",
    "event_column",
    "quantity_column",
)


def evaluate(
    interactions: Frame | PlainTable | Ranker,
    predictor: str | None = None,
    *,
    items: Table | None = None,
    vectors: Table | None = None,
    methods: str | Iterable[str] | None = None,
    reach_methods: str | Iterable[str] | None = None,
    steps: int | Sequence[float] = STEPS,
    split: str | None = None,
    held_out: float | Table | None = None,
    history: Table | None = None,
    folds: int = 5,
    protocol: str = "full",
    users: int | None = USERS,
    value: ItemValues | None = None,
    max_loss: float | str = 0.02,
    favour: str = "both",
    full: bool = False,
    seed: int = 0,
    **options: Unpack[EvaluateOptions],
) -> Evaluation[Frame]:
    """Measure what each dial buys and costs on held-out interactions, and recommend a setting.

    Parameters
    ----------
    interactions : path or table
        A log. Beside a table in `held_out`, it may also be another ranker's candidates, or a model.
    predictor, items, vectors, seed
        As for `fit`.
    methods, reach_methods : str or list of str, optional
        What to sweep; "all" for every one.
    steps : int or list of float
        So many even steps, or the dial values themselves.
    split, folds
        How to hold interactions out (by default by time, where there are times), and the folds of "k-fold".
    held_out : float, path or table, optional
        The share to hold out. Or what users went on to do, or graded judgements such as TREC qrels.
    history : path or table, optional
        For candidates: what their users did before.
    protocol : str
        "full", or the papers' "sampled" or "held-out".
    users : int or None
        At most so many are measured; None takes everyone.
    value : str or mapping, optional
        A column of the items or the log, or each item's value. Accuracy is then held-out value.
    max_loss, favour
        The accuracy that the recommended setting may cost, and "variety", "reach" or "both", as for `tune`.
    full : bool
        Add the slower and rarer metrics.
    **options
        Those of `fit`, and list settings such as `n`, `pool` and the rules, which hold at every step.
        With `reach_by`, an item column such as "seller", `reach` evens out those providers.

    Returns
    -------
    Evaluation
        The `recommendation`, the trade-off `table`, every setting's metrics in `sweep`, `rule_costs`,
        `providers`, and an HTML `report`.

    Examples
    --------
    >>> result = broaden.evaluate("ratings.csv", methods="mmr", steps=[0.3])
    >>> result.sweep["method"].to_pylist()
    ['plain', 'mmr']
    """
    chosen, budget = choose("protocol", protocol, PROTOCOLS), share_of(max_loss)
    choose("favour", favour, FAVOURS)
    check_number("users", users, Integral, 1, math.inf)
    check_number("folds", folds, Integral, 2, MOST_FOLDS)
    check_number("seed", seed, Integral, 0, 2**32 - 1)
    share, later = (held_out, None) if isinstance(held_out, Real) else (chosen.held_out, held_out)
    check_number("held_out", share, Real, -math.inf, math.inf)
    if value is not None and protocol != "full":
        raise InputError("value counts hits in the whole catalogue, so it needs the full protocol")
    if later is not None and (split is not None or protocol != "full"):
        raise InputError("split and protocol say how to hold interactions out, but held-out data were given")
    tables = {"predictor": predictor, "history": history, "items": items, "vectors": vectors}
    given = {name: option for name, option in {**tables, **options}.items() if option is not None}
    reach_by: Any = given.pop("reach_by", None)
    shared = {name: given.pop(name) for name in NAMES if name in given}
    shared = {name: list(rule) if isinstance(rule, Iterator) else rule for name, rule in shared.items()}
    if swept := sorted(shared.keys() & _SWEPT):
        raise InputError(f"evaluate sweeps {swept[0]} itself; choose with methods, reach_methods and steps")
    shared |= {"seed": seed} if seed else {}
    curves, (reading, fitting) = curves_of(methods, reach_methods, steps, reach_by), split_options(given)
    plain = Settings.of(rules := with_rules_read(shared))
    subject = read_subject(interactions, later, value, reading, seed, fitting, own_vectors=True)
    if subject.model is not None and (stored := subject.model.defaults.get("reach_by")):
        reach_by = reach_by or stored  # no call can drop it, and it belongs to `exposure`
        curves = [curve for curve in curves if curve.reach_method in (None, "exposure")]
    if reach_by is not None:
        Labels.of(subject.data, reach_by)  # a wrong name should not wait for the fit
    is_blank = subject.similarity is not None and subject.similarity.is_blank
    if is_blank and subject.data.catalogue.vectors is None and methods is None:
        notes.info("With no history, items or vectors, only reach can be measured.")
        curves = [curve for curve in curves if curve.dial == "reach"]
    elif not subject.data.has_interactions and methods is None and reach_methods is None:
        curves.insert(1, replace(curves[0], method="cover"))  # the method for search results

    if later is not None:
        parts = [given_split(subject.data, read_held_out(later, subject.data, reading), subject.candidates)]
    elif subject.model is not None:
        raise InputError("a fitted model needs held-out interactions; or evaluate the log that it came from")
    else:
        split = split or (usual_split(subject.data) if protocol == "full" else "random")  # as in the papers
        parts = make_splits(subject.data, split, share, folds, seed, bool(plain.repeats))
    first = None
    results: list[Measured] = []
    for part in parts:
        model, data = (
            _ranker(subject, part, plain, fitting),
            replace(part.train, catalogue=subject.data.catalogue),
        )
        measures = ListMeasures(data, subject.value, full)
        bench = Bench(model, part, data, part.users(users, seed), chosen, measures, seed)
        if first is None and len(bench.users) < len(part):
            notes.info(
                f"measuring a random {users:,} of {len(part):,} users; coverage is that of their lists"
            )
        first, results = first or bench, [*results, bench.measure(_settings(model, rules, curves))]
    assert first is not None
    origin = _origin(interactions, subject, first, given)
    about: dict[str, Any] = {
        "input": origin.name,
        "date": date.today().isoformat(),
        "predictor": None if first.model.predictor is None else first.model.predictor.name,
        "n": first.model.settings(rules).n,
        "split": split,
        "held_out": first.split.share,
        "held_out_as": first.split.description,
        "protocol": protocol,
        "accuracy": chosen.accuracy if value is None else "held-out value",
        "sampled": len(first.users) < len(first.split),
        "reach_by": reach_by,
        "max_loss": budget,
        "favour": favour,
    } | first.measures.judge.about
    result = Decision(curves, shared, results, about)
    if len(parts) == 1 and (joint := Chooser(result, seed).joint_curve()):
        extended = first.extend(results[0], _settings(first.model, rules, [joint])[1:])
        result = Decision([*curves, joint], shared, [extended], about)
    result.decide(first, origin)
    return Evaluation(result, kind_of(interactions))


def _settings(model: Fitted, rules: dict[str, Any], curves: list[Curve]) -> list[Settings]:
    """Return the plain setting, and then each curve's steps."""
    steps = [{}, *(curve.at(dial) for curve in curves for dial in curve.dials)]
    return [model.settings({**rules, "variety": 0, "reach": 0, **step}) for step in steps]


def _ranker(subject: Subject, part: Split, plain: Settings, fitting: dict[str, Any]) -> Fitted:
    """Return the subject as `recommend` or `rerank` would run it, having seen only the training side."""
    if subject.candidates is not None and subject.similarity is not None:
        return Fitted.of_candidates(
            subject.candidates, subject.similarity, {"n": plain.n, "repeats": plain.repeats}
        )
    own = {name: option for name, option in fitting.items() if name not in ("items", "vectors")}
    return subject.model or fit_model(part.train, seed=plain.seed, repeats=plain.repeats, **own)


def _origin(source: Any, subject: Subject, bench: Bench, options: dict[str, Any]) -> Origin:
    """Return the inputs and options that give the evaluated ranker on all of the data."""
    if subject.model is not None:
        return Origin("model", source, {})
    if subject.candidates is not None:
        unread = () if "history" in options else _OF_LOGS  # they were for the held-out data
        return Origin("candidates", source, {k: option for k, option in options.items() if k not in unread})
    options = options | ({"seed": bench.seed} if bench.seed else {})
    data = subject.data
    if (data.trend or data.is_ordered) and bench.data.histories.times is None and "predictor" not in options:
        # The split trained without times, and with them the default would be another predictor.
        if "half_life" in options:
            return Origin("interactions", source, options | {"predictor": bench.model.own_predictor.name})
        options = {name: option for name, option in options.items() if name != "ordered"} | {
            "time_column": "none"
        }
    return Origin("interactions", source, options)

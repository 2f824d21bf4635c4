"""`audit`: measure anyone's lists against the history that they were made from."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Unpack

from broaden import modelfile
from broaden.data.frames import kind_of
from broaden.data.reading import Reading, only_reading
from broaden.errors import InputError, check_number
from broaden.evaluation.arms import audit_store
from broaden.evaluation.auditor import Audit, Auditor
from broaden.evaluation.tables import table_of_users
from broaden.evaluation.values import located
from broaden.io.interactions import read_dataset
from broaden.io.judgements import read_held_out, read_subtopics, read_without_history
from broaden.io.lists import read_lists
from broaden.io.tables import is_path
from broaden.options import AuditOptions, ItemValues, Table
from broaden.reranking import Ranker
from broaden.store import is_store

__all__ = ["Audit", "Auditor", "audit"]

_OF_THE_CATALOGUE = ("items", "coverage", "evenness", "coverage_on_offer", "evenness_on_offer")


def audit(
    lists: Table,
    history: Table | Ranker | None = None,
    held_out: Table | None = None,
    items: Table | None = None,
    *,
    vectors: Table | None = None,
    n: int | None = None,
    value: ItemValues | None = None,
    reach_by: str | None = None,
    subtopics: Table | None = None,
    alpha: float = 0.5,
    full: bool = False,
    new_items: bool = False,
    **options: Unpack[AuditOptions],
) -> Audit:
    """Measure any system's lists: how alike their items are, how much they show, and how accurate they are.

    Parameters
    ----------
    lists : path or table
        The columns user, item and rank, or a TREC run. Given an event store, it compares the service's arms.
    history : path, table or Model, optional
        The interactions that the lists were made from. Lists for queries have none.
    held_out : path or table, optional
        What users did next, or graded judgements such as TREC qrels, which adds accuracy.
    items, vectors : path or table, optional
        As for `fit`.
    n : int, optional
        Cut the lists to this length.
    value : str or mapping, optional
        A column of the items or the log, or each item's value, which adds held-out value.
    reach_by : str, optional
        An item column such as "seller", which adds those providers' coverage, evenness and shares.
    subtopics : path or table, optional
        The columns query, subtopic and item, or TREC diversity qrels, which adds α-nDCG and subtopic recall.
    alpha : float
        What a subtopic loses with each repeat, in α-nDCG.
    full : bool
        Add the slower and rarer metrics.
    new_items : bool
        Accept listed items that neither `history` nor `items` knows.
    **options
        How to read the tables; for an event store, also the `control` arm and the `conversion` events.

    Returns
    -------
    Audit
        A flat mapping of figures, with `top_items`, `top_categories`, `providers`, `never_shown`
        and `per_user`.

    Examples
    --------
    >>> broaden.audit(model.recommend(n=10), history="ratings.csv")["n"]
    10
    """
    history = _interactions_of(history)
    if is_store(lists):
        if n or full or any(given is not None for given in (held_out, value, reach_by, subtopics)):
            raise InputError(
                "an event store is judged by its own events: "
                "drop held-out, n, value, reach_by, subtopics and full"
            )
        return Audit(audit_store(lists, history, items, vectors, **options))
    check_number("alpha", alpha, Real, 0, 1)
    reading = reading_of(options, value, held_out)
    has_catalogue = any(given is not None for given in (history, items, vectors))
    if not has_catalogue and held_out is None and subtopics is None:
        raise InputError("lists are measured against a history, items, held-out data or subtopics; give one")
    if history is None and held_out is not None:
        data = read_without_history(items, vectors, reading)
    else:
        data = read_dataset(history, items, vectors, reading)
    listed = read_lists(lists, data.items, n, reading, new_items or not has_catalogue)
    data = data.with_items(listed.items)
    auditor = Auditor(data, located(value, data, reading, history, held_out), full, reach_by=reach_by)
    truth = None if held_out is None else read_held_out(held_out, data, reading)
    aspects = None if subtopics is None else read_subtopics(subtopics, data.items, reading, alpha)
    users, values, tally = auditor.measure(listed, truth, aspects)
    result, kind = auditor.summary(tally, listed.codes.shape[1], truth is not None), kind_of(lists)
    if not has_catalogue:  # the listed items would pass for all that there are
        result.update(dict.fromkeys(_OF_THE_CATALOGUE))
    result._per_user = lambda: table_of_users(users.values, values, kind)
    return result


def _interactions_of(history: Any) -> Any:
    """Return the dataset inside a model or its file, and anything else as it is."""
    if is_path(history) and not is_store(history) and modelfile.is_model_file(history):
        return modelfile.read(history).data
    return history.data if isinstance(history, Ranker) else history


def reading_of(options: Mapping[str, Any], value: ItemValues | None, held_out: Any) -> Reading:
    reading = only_reading("audit", options)
    if value is not None and held_out is None:
        raise InputError("value counts what the hits are worth, so it needs held-out interactions")
    return reading

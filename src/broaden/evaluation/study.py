"""A `Study` reads what `evaluate` and `tune` are given, and sets up the experiments that both of them run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from broaden import modelfile
from broaden._numeric.progress import notes
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.names import best_matches, named
from broaden.data.reading import Reading, split_options
from broaden.data.settings import SETTINGS, Settings
from broaden.errors import InputError, check_number
from broaden.evaluation.experiment import PROTOCOLS, Experiment
from broaden.evaluation.judge import Judge, Labels
from broaden.evaluation.splits import Split, given_split, make_splits, usual_split
from broaden.io.candidates import read_candidates
from broaden.io.interactions import read_dataset
from broaden.io.items import catalogue_in_log
from broaden.io.judgements import read_held_out, read_subtopics, read_without_history
from broaden.io.log import read_log
from broaden.io.named import named_source
from broaden.io.rules import with_rules_read
from broaden.io.tables import is_path, open_sheet
from broaden.options import ItemValues
from broaden.pipeline.fitted import Fitted, candidate_similarity, fit_model
from broaden.reranking import Ranker
from broaden.store import is_store

USERS = 10_000
FEWEST_USERS = 30
_MOST_SPLITS = 3  # to choose on
_ALPHA = 0.5
_SWEPT = {"method", "reach_method", "variety", "reach", "cluster_cap", "bound", "weight", "rank_threshold"}


class Study:
    """A log, a model or another ranker's candidates, with validation data to choose on and test data.

    A log is split once for the test, and its training side again for validation. Where the held-out data
    are given, half of their users serve for each.
    """

    def __init__(
        self,
        source: Any,
        options: Mapping[str, Any],
        *,
        held_out: Any = None,
        subtopics: Any = None,
        value: ItemValues | None = None,
        split: str | None = None,
        seed: int = 0,
        share: float | None = None,
        folds: int = 5,
        protocol: str = "full",
        users: int | None = USERS,
        full: bool = False,
    ) -> None:
        """`options` are the tables and keywords of `fit` or `rerank`, and the settings that always hold."""
        check_number("seed", seed, Integral, 0, 2**32 - 1)
        self.seed, self._protocol, self._users, self._full = seed, protocol, users, full
        self.options = {name: option for name, option in options.items() if option is not None}
        shared = {name: self.options.pop(name) for name in SETTINGS if name in self.options}
        self.shared = {name: list(one) if isinstance(one, Iterator) else one for name, one in shared.items()}
        if swept := sorted(shared.keys() & _SWEPT):
            raise InputError(
                f"evaluate sweeps {swept[0]} itself; choose with methods, reach_methods and steps"
            )
        reach_by: Any = self.shared.pop("reach_by", None)
        self.rules = dict(with_rules_read(self.shared))
        Settings.of(self.rules)  # a wrong one should not wait for the fit
        reading, self.fitting = split_options(self.options)
        held_out = subtopics if held_out is None else held_out
        if held_out is not None and (split is not None or protocol != "full"):
            raise InputError(
                "split and protocol say how to hold interactions out, but held-out data were given"
            )
        self.candidates: OutsideScores | None = None
        self.model = model_in(source)
        self.data, log = self._read(source, held_out is not None, reading)
        self.value = located(value, self.data, reading, log, held_out)
        self.stored = {} if self.model is None else self.model.defaults
        self.repeats = self.rules.pop("repeats", self.stored.get("repeats"))
        if self.repeats is None and self.model is None and self.candidates is None:
            self.data.note_repeats()
        self.reach_by = self.stored.get("reach_by") if reach_by is None else reach_by
        if self.reach_by is not None:
            Labels(self.data, self.reach_by)
        self.accuracy = "value" if value is not None else "ndcg" if subtopics is None else "alpha_ndcg"
        self._column = value if isinstance(value, str) else "value"
        self.kind, self._share = split, share
        if held_out is None:
            self._whole, self._parts = self._split(folds)
        else:
            self._whole, self._parts = self._halves(held_out, subtopics, reading)
        self.is_given = held_out is not None
        self.users = len(self._whole)  # who could be measured
        if users is not None and self.users > users:
            notes.info(
                f"measuring a random {users:,} of {self.users:,} users; coverage is that of their lists"
            )

    def _read(self, source: Any, has_held_out: bool, reading: Reading) -> tuple[Dataset, Any]:
        """Return the data and the table of their interactions. What is left in `fitting` is for the fit."""
        if self.model is not None:
            if self.model.predictor is None:
                raise InputError("this takes the candidates themselves, not a re-ranker")
            for name in self.fitting:
                raise InputError(f"the model is fitted already; {name} belongs to `fit`")
            return self.model.data, None
        history, items, vectors = (self.fitting.pop(name, None) for name in ("history", "items", "vectors"))
        if history is None and (not has_held_out or _is_log(source, reading)):
            return read_dataset(source, items, vectors, reading), source
        if not has_held_out:
            raise InputError("a table of candidates needs held-out interactions to measure it against")
        if history is None:
            data = read_without_history(items, vectors, reading)
        else:
            data = read_dataset(history, items, vectors, reading)
        own_vectors = data.catalogue.vectors is None and "similarity" not in self.fitting
        self.candidates = candidates = read_candidates(source, data.items, reading, with_vectors=own_vectors)
        self._similarity = candidate_similarity(data, candidates, self.seed, **self.fitting)
        data = self._similarity.data
        if candidates.vectors is not None:  # an item is judged by the vector that it has as a candidate
            vectors = np.zeros((len(data.items), candidates.vectors.shape[1]), np.float32)
            vectors[candidates.codes] = candidates.vectors
            data = replace(data, catalogue=replace(data.catalogue, vectors=vectors))
        return data, history

    def _split(self, folds: int) -> tuple[Split, list[Split]]:
        """Return the test's split of the log, and each fold's with the users to measure."""
        asked = self.kind
        self.kind = asked or (usual_split(self.data) if self._protocol == "full" else "random")
        parts = make_splits(self.data, self.kind, self._share, folds, self.seed, bool(self.repeats))
        if asked is None and self.kind != "random" and len(parts[0]) < FEWEST_USERS:
            notes.warning("Too few users come back to judge by the future, so rows are held out at random.")
            self.kind = "random"
            return self._split(folds)
        return parts[0], list(map(self._sampled, parts))

    def _halves(self, held_out: Any, subtopics: Any, reading: Reading) -> tuple[Split, list[Split]]:
        """Return the given split, and its halves for the test and for validation."""
        data, ids = self.data, self.data.users if self.candidates is None else self.candidates.users
        aspects = None if subtopics is None else read_subtopics(subtopics, data.items, reading, _ALPHA)
        whole = given_split(data, read_held_out(held_out, data, reading), ids, aspects)
        if not len(whole.held_out.items):
            other = "interactions" if self.candidates is None else "candidates"
            raise InputError(f"the {other} and the held-out data have no user in common; do ids match?")
        whole = replace(whole, candidates=self.candidates)
        rows = np.random.default_rng(self.seed).permutation(whole.users(self._users, self.seed))
        return whole, [whole.take(np.sort(half)) for half in np.array_split(rows, 2) if len(half)]

    def _sampled(self, split: Split) -> Split:
        return split.take(split.users(self._users, self.seed))

    @property
    def is_search(self) -> bool:
        """Whether the lists are for queries."""
        return self.candidates is not None and self.candidates.is_search

    @property
    def can_vary(self) -> bool:
        """Whether anything tells which items are alike."""
        is_blank = self.candidates is not None and self._similarity.is_blank
        return not is_blank or self.data.catalogue.vectors is not None

    @property
    def methods(self) -> dict[str, str]:
        """Each dial's method, where a call names none."""
        covers = self.candidates is not None and self.candidates.suits_cover
        stored = Settings.of({"reach_by": self.reach_by}, self.stored)
        return {"variety": "cover" if covers else stored.method, "reach": stored.reach_method}

    def ranker(self, data: Dataset, repeats: bool | None, **params: Any) -> Fitted:
        """Return the ranker as `fit` or `rerank` would make it from `data`, with `params` changed."""
        if self.candidates is not None:
            defaults = {"n": Settings.of(self.rules).n, "repeats": repeats}
            return Fitted.of_candidates(self.candidates, self._similarity, defaults)
        model = self.model
        fitting: dict[str, Any] = self.fitting | {"seed": self.seed}
        if model is not None and (params or data is not model.data):
            if "name" not in model.recipe:
                raise InputError("this model cannot be fitted again from what it holds; give held-out data")
            alike = model.calibration.similarity
            fitting = {"similarity": alike.source, "clusters": alike.cluster_count, "seed": alike.seed}
            fitting |= {"predictor": model.recipe["name"], "frame": model.frame, **model.recipe["params"]}
            model = None
        model = model or fit_model(data, repeats=repeats, **fitting | params)
        defaults = {
            name: one for name, one in (self.stored | {"repeats": repeats}).items() if one is not None
        }
        return replace(model, defaults=defaults)

    def experiment(self, split: Split, **params: Any) -> Experiment:
        """Fit the ranker to a split. Where a repeat is never a hit, none is listed."""
        model = self.ranker(split.train, self.repeats if self.is_given else split.repeats or None, **params)
        return Experiment(model, split, self.seed, self._protocol, self.accuracy)

    def judge_of(self, split: Split) -> Judge:
        """Return the judge that knows the split's training side, and the whole item table."""
        data = replace(split.train, catalogue=self.data.catalogue)
        return Judge(data, self.value, self._full, self.reach_by)

    @cached_property
    def judge(self) -> Judge:
        return self.judge_of(self._whole)

    @cached_property
    def test(self) -> Experiment:
        return self.experiment(self._parts[0])

    def others(self) -> Iterator[Experiment]:
        """Yield what is measured beside the test: the other half of the given users, or the other folds."""
        for part in self._parts[1:]:
            yield replace(self.test, split=part) if self.is_given else self.experiment(part)

    def validation(self) -> Iterator[Experiment]:
        """Yield experiments that know nothing of the test's held-out data, fitting each when it is wanted."""
        if self.users >= FEWEST_USERS:
            yield from self.others() if self.is_given else map(self.experiment, self._earlier())

    def _earlier(self) -> Iterator[Split]:
        """Yield splits of the training side: period after period backwards, or else at random."""
        kind, data = "random" if self.kind == "k-fold" else str(self.kind), self._whole.train
        for seed in range(self.seed + 1, self.seed + 1 + _MOST_SPLITS):
            try:
                (split,) = make_splits(data, kind, self._share, seed=seed, repeats=bool(self.repeats))
                yield self._sampled(split)
            except InputError:  # what is left has no usable times, or no users
                return
            data = data if kind == "random" else split.train

    def settings(self, dials: Mapping[str, Any], model: Fitted | None = None) -> Settings:
        """Return the settings with the rules and these dials, for the test's ranker or for `model`."""
        return (model or self.test.model).settings(
            {**self.rules, "seed": self.seed, "variety": 0, "reach": 0, **dials}
        )

    @property
    def about(self) -> dict[str, Any]:
        """What was held out and what is counted."""
        predictor = self.test.model.predictor
        names = {"value": f"held-out {self._column}", "alpha_ndcg": "α-nDCG"}
        return {
            "predictor": None if predictor is None else predictor.name,
            "n": self.settings({}).n,
            "split": self.kind,
            "held_out": self._whole.share,
            "held_out_as": self._whole.description,
            "protocol": self._protocol,
            "accuracy": names.get(self.accuracy, PROTOCOLS[self._protocol].accuracy),
            "measure": self._column if self.accuracy == "value" else "accuracy",
            "sampled": self._users is not None and self.users > self._users,
            "reach_by": self.reach_by,
            "items": len(self.data.items),
            "who": "queries" if self.is_search else "users",
        }


def model_in(source: Any) -> Fitted | None:
    """Return the model or re-ranker that `source` is or names, or None for a table."""
    if is_path(source) and not is_store(source) and modelfile.is_model_file(source):
        return modelfile.read(source)
    return source._fitted if isinstance(source, Ranker) else None


def _is_log(source: Any, reading: Reading) -> bool:
    """Tell whether a table holds interactions: it has no score or rank, but perhaps a rating."""
    if isinstance(source, Dataset):
        return True
    if reading.score_column or reading.lower_is_better is not None:
        return False
    sheet = open_sheet(named_source(source)[0], "candidates", reading)
    if not sheet.has_header:  # candidates are a user, an item and a score, or a TREC run
        return len(sheet.names) not in (3, 6)
    scores = [name for name in sheet.names if "rating" not in name.lower() or "pred" in name.lower()]
    return not (best_matches(scores, "score") or best_matches(scores, "rank"))


def located(value: ItemValues | None, data: Dataset, reading: Reading, *logs: Any) -> ItemValues | None:
    """Return the item column that `value` means, or else each item's commonest value in the logs' column."""
    if not isinstance(value, str):
        return value
    if name := _meant(value, data.catalogue.table.column_names):
        return name
    found: dict[Any, float] = {}
    for source in logs:
        if source is None or isinstance(source, Dataset):
            continue
        sheet = open_sheet(named_source(source)[0], "interactions", reading)
        if name := _meant(value, sheet.names):
            log = read_log(sheet, reading, data.feedback)
            numbers = catalogue_in_log(log, {"value": name}).numbers(name if sheet.has_header else "value")
            known = np.flatnonzero(~np.isnan(numbers))
            found = dict(zip(log.pairs.items.plain(known), numbers[known], strict=True)) | found
    return found or value


def _meant(asked: str, names: Any) -> str | None:
    """Find a column by its name. A bare "price" also finds the one that is called UnitPrice or the like."""
    prices = best_matches(names, "price") if asked.strip().lower() == "price" else []
    return named(names, asked) or (prices[0] if len(prices) == 1 else None)

"""The state behind a model or a re-ranker: how it is fitted, and how each call enters the pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broaden._numeric.cache import Cache, frozen
from broaden._numeric.progress import notes
from broaden.data.candidates import OutsideScores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.io.rules import id_list, read_rule
from broaden.pipeline.calibration import Calibration, calibrate
from broaden.pipeline.own_vectors import unvaried, varied
from broaden.pipeline.plan import AS_FITTED, Live, Plan, make_plan, reads_histories
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run_all
from broaden.pipeline.sampling import (
    Sample,
    candidate_sample,
    predictor_sample,
)
from broaden.pipeline.select import Lists
from broaden.pipeline.shares import Solutions
from broaden.pipeline.signals import Learned
from broaden.pipeline.sources import GivenScores, PredictorScores, SimilarityScores, Source
from broaden.predictors import Predictor, fit_predictor
from broaden.similarity.items import CLUSTERS, ItemSimilarity

_MOST_PLANS = 16
SIMILARITY_OPTIONS = "similarity", "clusters"


class Call(NamedTuple):
    """The arguments of one run of the pipeline."""

    source: Source
    requests: Requests
    plan: Plan


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a model file holds. A re-ranker has no predictor."""

    calibration: Calibration
    predictor: Predictor | None = None
    defaults: dict[str, Any] = field(default_factory=dict)  # settings that a call's own replace
    recipe: dict[str, Any] = field(default_factory=dict)  # how the predictor was asked for, for `tune`
    frame: str = "arrow"  # the kind of table that it answers with
    confirmed: dict[str, float] = field(default_factory=dict)  # what `tune` measured on untouched data

    @classmethod
    def of_predictor(
        cls,
        predictor: Predictor,
        similarity: ItemSimilarity,
        defaults: dict[str, Any],
        *,
        sample: Sample | None = None,
        learned: Learned | None = None,
        **about: Any,
    ) -> "Fitted":
        """Calibrate a predictor, by default on the users of its own data."""
        sample = sample or predictor_sample(predictor, similarity.data.users, similarity.data.histories)
        return cls(_calibrated(similarity, sample, True, defaults, learned), predictor, defaults, **about)

    @classmethod
    def of_candidates(
        cls,
        candidates: OutsideScores,
        similarity: ItemSimilarity,
        defaults: dict[str, Any],
        learned: Learned | None = None,
        history: Dataset | None = None,
    ) -> "Fitted":
        """Calibrate a re-ranker on a typical batch. `history` has its users, where the data do not."""
        sample = candidate_sample(candidates, history or similarity.data)
        return cls(_calibrated(similarity, sample, False, defaults, learned), None, defaults)

    @property
    def data(self) -> Dataset:
        return self.calibration.data

    @property
    def own_predictor(self) -> Predictor:
        if self.predictor is None:
            raise InputError("this is a re-ranker, which has no predictor; give it candidates to re-rank")
        return self.predictor

    def settings(self, options: Mapping[str, Any]) -> Settings:
        """Return a call's settings over the stored ones. Its filters add to theirs, unless they are empty."""
        options = dict(options)
        for rule, listed in (
            ("exclude", lambda given: read_rule(given, "exclude", self.data.items)),
            ("where", _conditions),
        ):
            if self.defaults.get(rule) and options.get(rule) is not None and (own := listed(options[rule])):
                options[rule] = [*listed(self.defaults[rule]), *own]
        return Settings.of(options, self.defaults)

    def rerank_settings(self, options: Mapping[str, Any]) -> Settings:
        """Return the settings for outside scores, to which a model's stored ones do not apply."""
        return self.settings(options) if self.predictor is None else Settings.of(options)

    def reranker(self, candidates: OutsideScores, n: int) -> "Fitted":
        """Return a re-ranker itself; for a model, one with its similarities, calibrated on `candidates`."""
        if self.predictor is None:
            return self
        return Fitted.of_candidates(candidates, self.calibration.similarity, {"n": n})

    def plan(
        self,
        settings: Settings,
        live: Live = AS_FITTED,
        items: Ids | None = None,
        calibrated_scores: bool = True,
    ) -> Plan:
        """Return the plan, with the bonuses for providers and shares, each of which is solved once."""
        if settings.reach_by is not None:
            self.data.catalogue.groups(settings.reach_by)  # refuses a wrong name at any reach
            live = live._replace(
                exposure=self._solutions.of_providers(settings) if settings.reaches else None
            )
        plan = make_plan(self.calibration, settings, items, live, calibrated_scores=calibrated_scores)
        if not settings.reaches and settings.reach_by not in (None, self.defaults.get("reach_by")):
            plan.rules.notes.append("reach_by does nothing while reach is 0")
        return self._solutions.with_shares(plan, live) if plan.rules.shares else plan

    def planned(self, options: Mapping[str, Any]) -> Plan:
        """Return the plan for a call's options."""
        settings = self.settings(options)
        return self._plan_once(settings, "lists", lambda: self.plan(settings))

    def _plan_once(
        self, settings: Settings, call: str, make: Callable[[], Plan], as_fitted: bool = True
    ) -> Plan:
        """Return `make()`, and keep it for the next such call, whatever that comes `after`."""
        parts = vars(settings) | {"after": settings.after is None}
        plan = self._plans.get(frozen((call, *parts.values())) if as_fitted else None, make)
        return plan.going_on(settings.after)

    def following(self, before: "Fitted") -> "Fitted":
        """Take over what was solved before a change to the item table, and return this."""
        self._solutions.found = before._solutions.found
        return self

    def recommend(self, requests: Requests, plan: Plan) -> Call:
        return Call(PredictorScores(self.own_predictor), requests, plan)

    def similar(
        self, codes: np.ndarray, settings: Settings, live: Live = AS_FITTED, had: np.ndarray | None = None
    ) -> Call:
        """Return the call for the items most like each of `codes`, but for those that a user has `had`."""
        source = SimilarityScores(self.calibration.similarity.space, self.own_predictor)
        plan = self._plan_once(
            settings,
            "similar",
            lambda: self.plan(replace(settings, repeats=False, shares=None), live, calibrated_scores=False),
            live is AS_FITTED,
        )
        if plan.rules.differs_by_user or (settings.shares and settings.shares != self.defaults.get("shares")):
            raise InputError("similar takes no shares and no rule for each user")
        excluded = None if had is None else np.tile(had, (len(codes), 1))
        return Call(source, replace(Requests.of_items(self.data.items, codes), excluded=excluded), plan)

    def rerank(
        self,
        candidates: OutsideScores,
        settings: Settings,
        requests: Requests | None = None,
        live: Live = AS_FITTED,
    ) -> Call:
        """Return the call for outside candidates. `requests` default to their users' stored histories."""
        if settings.pin is not None:
            candidates = _with_pins(candidates, settings.pin)
        reranker = self.reranker(candidates, settings.n)
        if candidates.vectors is None or not settings.varies:
            make = partial(reranker.plan, settings, live, candidates.items)
            plan = reranker._plan_once(
                settings, "lists", make, live is AS_FITTED and candidates.items is self.data.items
            )
        else:
            plan = varied(reranker.plan(unvaried(settings), live, candidates.items), settings)
        if requests is None:
            data = self.data if reads_histories(reranker.calibration, settings) else None
            requests = Requests.of_candidates(candidates, data)
        requests = replace(requests, histories=replace(requests.histories, n_items=len(plan.items)))
        return Call(GivenScores.of(candidates, plan.rules.passing[len(plan.items) : -1]), requests, plan)

    def sweep(
        self, histories: Histories, settings: list[Settings], users: pa.Array | None = None
    ) -> list[Lists]:
        """Return the predictor's lists in item codes under each setting, from one pass of scoring."""
        plans = [self.plan(each) for each in settings]
        return run_all(PredictorScores(self.own_predictor), Requests(histories, users), plans)

    def lists(self, histories: Histories, **options: Any) -> Lists:
        return self.sweep(histories, [self.settings(options)])[0]

    @cached_property
    def _plans(self) -> Cache[Plan]:
        return Cache(_MOST_PLANS)

    @cached_property
    def _solutions(self) -> Solutions:
        return Solutions(self.calibration, self.predictor)


def _calibrated(
    similarity: ItemSimilarity,
    sample: Sample,
    own_scores: bool,
    defaults: dict[str, Any],
    learned: Learned | None,
) -> Calibration:
    stored = Settings.of({}, defaults)
    return calibrate(
        similarity,
        sample,
        own_scores=own_scores,
        n=stored.n,
        repeats=stored.repeats,
        learned=learned,
    )


def _conditions(where: Any) -> list[Any]:
    return [where] if isinstance(where, str | Mapping) and where else list(where)


def _with_pins(candidates: OutsideScores, pin: Any) -> OutsideScores:
    """Add the pins to the known items, since a pin need not be anyone's candidate."""
    ids = id_list(pin, known=candidates.items)
    if (candidates.items.positions(ids) >= 0).all():
        return candidates
    items = candidates.items.extended(ids)
    if len(items) > len(candidates.items):
        notes.info("the pin %r is not a known item or candidate", items.values[len(candidates.items)].as_py())
    return replace(candidates, items=items)


def fit_model(
    data: Dataset,
    predictor: str | None = None,
    *,
    similarity: str | None = None,
    clusters: int = CLUSTERS,
    repeats: bool | None = None,
    seed: int = 0,
    frame: str = "arrow",
    **params: Any,
) -> Fitted:
    alike = ItemSimilarity.of(data, similarity, clusters, seed)
    if similarity not in (None, "behaviour", "cosine"):
        alike.vectors()  # says now if the data lack what that source needs
    return Fitted.of_predictor(
        fit_predictor(data, predictor, alike.seed, **params),
        alike,
        {"repeats": True} if repeats else {},
        recipe={"name": predictor, "params": params},
        frame=frame,
    )


def candidate_similarity(
    data: Dataset,
    candidates: OutsideScores,
    seed: int,
    *,
    once_for: int | None = None,
    similarity: str | None = None,
    clusters: int = CLUSTERS,
    **unknown: Any,
) -> ItemSimilarity:
    """Return the similarity of the data's items and the candidates'.

    `once_for` is the length of the lists, where only these candidates will be re-ranked.
    """
    for name in unknown:
        raise InputError(f"a re-ranker has no option {name!r}")
    alike = ItemSimilarity.of(data.with_items(candidates.items), similarity, clusters, seed)
    if not alike.is_blank and (added := len(candidates.items) - len(data.items)):
        notes.warning(
            "%s candidate item(s) have no history, row or vector, so variety cannot judge them", f"{added:,}"
        )
    return alike if once_for is None else replace(alike, pairs=len(candidates.codes) * once_for)

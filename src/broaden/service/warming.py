"""Compiles or loads each kernel that a request may need, by making such requests."""

from contextlib import suppress
from threading import Event
from typing import Any

from broaden import reach, variety
from broaden.errors import InputError
from broaden.service.deployment import Deployment
from broaden.service.lists import planned, recommend, rerank, similar
from broaden.service.messages import RerankRequest

_CANDIDATES = 40


def warm(deployment: Deployment, abandoned: Event) -> None:
    """Make one request of each kind, until `abandoned` is set."""
    deployment.fitted.calibration.similarity.space.expect()
    ids = [deployment.labels.ids[code] for code in deployment.labels.search("", _CANDIDATES)]
    deployment.labels.search("a", 1)
    candidates: Any = [{"item": item, "score": -place} for place, item in enumerate(ids)]
    visitor = deployment.visitors.get(None, None, 0)
    column = deployment.data.catalogue.category_column
    labels = deployment.data.catalogue.groups(column)[0] if column else []
    rarest = deployment.data.total("seen").argsort()[:3]  # they may be scored through their content
    dials: dict[str, Any] = {"variety": 0.5, "reach": 0.5}
    cases: list[dict[str, Any]] = [
        {},
        dials | {"history": ids[:2], "explain": True},
        {"history": [deployment.labels.ids[code] for code in rarest], "explain": True},
        dials | {"pin": ids[2:3], "exclude": ids[3:4], "page": 2, "caps": {column: 2} if column else None},
        dials | {"floors": {f"{column}={label[:50]}": 3 for label in labels[:3]}, "history": ids[:2]},
        dials | {"after": ids[:2], "spacing": {column: 2} if column else None},
        *(dials | {"method": name, "history": ids[:2]} for name in variety.METHODS),
        *(dials | {"reach_method": name} for name in reach.METHODS),
    ]
    for case in cases:
        if abandoned.is_set():
            return
        with suppress(InputError):  # what a request cannot ask of this file needs no warming
            asked = RerankRequest(n=5, candidates=candidates, **case)
            if deployment.is_model:
                call = planned(deployment, asked, asked.options, visitor)
                for count in (1, 5):
                    recommend(deployment, [call] * count)
                similar(deployment, ids[0], asked, asked.options, visitor)
            rerank(deployment, asked, asked.options, visitor)
    with suppress(InputError):  # solves the stored shares and providers
        deployment.fitted.plan(deployment.fitted.settings({}), deployment.live())
    # Some predictors have a shorter way for a fitted user.
    if deployment.is_model and len(deployment.data.users):
        deployment.model.lists(deployment.data.histories.span(0, 1))

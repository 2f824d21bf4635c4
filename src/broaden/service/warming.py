"""Compiles or loads each kernel that a request may need, by making such requests."""

from contextlib import suppress
from threading import Event
from typing import Any

from broaden import reach, variety
from broaden.errors import InputError
from broaden.service import lists
from broaden.service.messages import RerankRequest, SimilarRequest
from broaden.service.shelf import Shelf

_FEW = 40


def warm(shelf: Shelf, abandoned: Event) -> None:
    ids = [shelf.labels.ids[code] for code in shelf.labels.search("", _FEW)]
    shelf.labels.search("a", 1)
    candidates = [{"item": item, "score": -place} for place, item in enumerate(ids)]
    visitor = shelf.visitors.get(None, None, 0)
    column = shelf.data.catalogue.category_column
    dials: dict[str, Any] = {"variety": 0.5, "reach": 0.5}
    cases: list[dict[str, Any]] = [
        {},
        dials | {"history": ids[:2], "explain": True},
        dials | {"pin": ids[2:3], "exclude": ids[3:4], "page": 2, "cap": [f"{column}=2"] if column else None},
        *(dials | {"method": name, "history": ids[:2]} for name in variety.METHODS),
        *(dials | {"reach_method": name} for name in reach.METHODS),
    ]
    for case in cases:
        if abandoned.is_set():
            return
        with suppress(InputError):  # what a request cannot ask of this file needs no warming
            asked = RerankRequest(n=5, candidates=candidates, **case)  # type: ignore[arg-type]
            if shelf.is_model:
                order = lists.Order.of(shelf, asked, lists.options_of(asked), visitor)
                for count in (1, 5):
                    lists.recommend(shelf, [order] * count)
                lists.similar(shelf, SimilarRequest(n=5, item=ids[0], **case))
            lists.rerank(shelf, asked, lists.options_of(asked), visitor)
    if shelf.is_model and len(shelf.data.users):  # some predictors have a shorter way for a fitted user
        shelf.model.lists(shelf.data.histories.span(0, 1), shelf.model.settings())

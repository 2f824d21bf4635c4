"""Sorts a request's unknown names: those that look meant for us are refused, and the rest reported."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache

from broaden.data.names import normalised
from broaden.errors import InputError
from broaden.service.messages import Event, ListRequest, Message, RerankRequest

_MOST_UNKNOWN = 200  # distinct names in a request
_LONGEST_NAME = 60

# Other systems' words for our fields, without case or punctuation.
_SYNONYMS = {
    "user": "(user|customer|visitor|session|client|member|anonymous)(id)?|uid",
    "item": "(item|product)id|product|sku",
    "event": "(event|action|interaction|activity|behaviou?r|feedback)(type|name|kind)?|type|kind|verb"
    "|(is)?(dis)?liked?|clicked|purchased",
    "rating": "stars?|score|rate|vote|grade|(star|user)rating|(rating|event)value",
    "time": ".*timestamp(ms|micros)?|ts|when|date|(date|event)time|(created|occurred|sent)at",
    "quantity": "qty|units",
    "id": "eventid|idempotencykey",
    "request_id": "(recommendation|impression)id",
    "n": "limit|(top)?[kn]|top|count|num|number|(page)?size|perpage|(num|max)(results|items|recs)",
    "page": "offset|skip|start",
    "after": "(already)?(shown|displayed)|cursor",
    "variety": "diversity|diversify|lambda",
    "reach": "novelty|coverage",
    "method": "algorithm|strategy",
    "where": "filters?",
    "allow": "(include|only|allow|white).*",
    "exclude": "(exclude|block|black|deny).*",
    "boost": "boosts|bury",
    "pin": "pinned|promote",
    "history": "items?|itemids?|seen|liked|likes|basket|cart",
    "q": "query|text|term|search",
    "available": "instock",
    "unavailable": "outofstock|soldout",
}
# What the library or another ranker would act on.
_UNSUPPORTED = re.compile("fade|vectors?|embeddings?")


def ignored_names(
    messages: Iterable[Message] = (), query: Iterable[str] = (), columns: Collection[str] = ()
) -> list[str]:
    """Return a request's unknown names, for its reply to report. Refuse one that looks meant for us.

    `query` has the names in a query string that the route does not read; `columns` are the item table's.
    """
    ignored: dict[str, None] = {}

    def admit(name: str, refusal: str | None) -> None:
        if refusal:
            raise InputError(refusal)
        ignored[name.encode(errors="replace").decode()] = None
        if len(ignored) > _MOST_UNKNOWN:
            raise InputError(f"the request has more than {_MOST_UNKNOWN} unknown names")

    for name in _cut(query):
        misplaced = name in RerankRequest.model_fields or _meant(name, RerankRequest)
        admit(name, f"this route does not read {name!r} from the query" if misplaced else None)
    for message in messages:
        for name in _cut(message.model_extra or ()):
            admit(name, _refusal(name, message, columns))
        if type(message) is not RerankRequest:
            continue
        for name in _cut(sorted(set().union(*message.candidates) - {"item", "score", "vector"})):
            meant = _UNSUPPORTED.fullmatch(normalised(name)) or _column(name, columns)
            reason = f"a candidate has an item, a score and a `vector`; its {name!r} is not taken"
            admit(name, reason if meant else None)
    return list(ignored)


def _cut(names: Iterable[str]) -> list[str]:
    return [name[:_LONGEST_NAME] for name in names]


def _refusal(name: str, message: Message, columns: Collection[str]) -> str | None:
    kind = type(message)
    if isinstance(message, ListRequest) and (column := _column(name, columns)):
        return f"there is no {name!r}; filter on an item column with `where`, as in where={column}=VALUE"
    if (meant := _meant(name, kind)) and (kind is not Event or meant not in message.model_fields_set):
        return f"there is no {name!r}; did you mean {meant!r}?"
    elsewhere = kind is not Event and name in RerankRequest.model_fields and name != "log"
    if elsewhere or _UNSUPPORTED.fullmatch(normalised(name)):
        return f"this route does not take {name!r}"
    return None


def _column(name: str, columns: Collection[str]) -> str | None:
    """Return the item column in a name such as `Category`, `max_price` or `price<20`."""
    bare = normalised(re.sub(r"(?i)^(min|max)_?|[<>!\[].*|_+(min|max|[lg]te?|in)$", "", name))
    return next(
        (column for column in columns if normalised(column) in (bare, normalised(name)) and bare), None
    )


@lru_cache(maxsize=1024)
def _meant(name: str, kind: type[Message]) -> str | None:
    """Return the field that a name is a synonym or a misspelling of."""
    fields, plain = {normalised(field): field for field in kind.model_fields}, normalised(name)
    for field in fields.values():
        if field in _SYNONYMS and re.fullmatch(_SYNONYMS[field], plain):
            return field
    return next((fields[close] for close in get_close_matches(plain, fields, 1, 0.75)), None)

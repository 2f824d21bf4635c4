"""The names that people give to columns, and the role that each suggests."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_ID = "(id|ids|idx|index|code|no|nr|number|key|uuid)"
_PEOPLE = "(user|customer|visitor|client|member|reviewer|shopper|buyer|reader|listener|viewer|player|person)"
_THINGS = (
    "(item|movie|film|product|article|book|song|track|video|game|joke|recipe|anime|news|content|"
    "stock|sku|isbn|asin|business|listing|document|doc)"
)
_VOUCHER = "doc(ument)?(no|nr|number)"  # an order or an invoice, in accounting
_DURATIONS = (
    "(?!.*(play|watch|dwell|read|run|(?<!re)view|listen|total|cook|prep|load|response|wait|lead|screen)(ing)?time$"
    "|.*(birth|release))"
)

# For each role, patterns from the surest to the least sure. Names are compared without case or punctuation.
_NAMES = {
    "user": (
        f"{_PEOPLE}{_ID}?|uid|custid",
        f".*{_PEOPLE}(unique)?{_ID}|{_PEOPLE}(name|email)|users|(account|profile|household|query){_ID}?|qid",
        f"(userpseudo|anonymous|anon|distinct){_ID}",
        f"session{_ID}|email",
    ),
    "item": (
        f"(?!(stock|content)$|{_VOUCHER}$){_THINGS}(s?{_ID})?|iid",
        f"(?!.*((order|line)items?id|{_VOUCHER}$)).*{_THINGS}s?{_ID}|.*sku|(parent|child|{_THINGS})asin|items|ean|upc|gtin|"
        f"(artist|album|app|course|place|venue|post|page|corpus|passage){_ID}?",
        f"(line)?{_THINGS}s?(name|title)|artistname",
    ),
    "rating": (
        f"(?!content)({_THINGS}|user|star|review)?(ratings?|stars)|rate",
        "score|overall|grade|liked?|label|value",
        "vote|votedup|wouldrecommend",
    ),
    "time": (
        "time|timestamp|datetime|ts|(event|unix)(time|timestamp)",
        "date|created(at|on)?|(order|invoice|purchase|event|review|visit)date|ratedat",
        f"{_DURATIONS}.*(time|timestamp|(?<!up)(?<!candi)date)(utc|ms)?|timestamp.*|(updated|occurred)at|day",
    ),
    "event": ("(event|action|behaviou?r|interaction|activity)(type|name)?", "type"),
    "quantity": (
        "quantity|qty|count|(play|listen|view|click|purchase)(s|counts?)|units",
        "weight|frequency|hours|playtime|.+(quantity|qty)|quantity.+",
        "[cq]u?anti(dade?|t[aàeé])|qt[deé]|menge|anzahl|aantal|antal|ilość|количество|数量",
    ),
    "score": (
        "scores?",
        "predictions?|pred|est|estimate|relevance|probability|prob|logit|.+score|predicted.*",
        "rating",
        ".*(similarity|distances?)|dist|cosine|certainty|confidence",
    ),
    "rank": ("rank|ranking|position|pos", "(pred|predicted|final|rec|recommendation|result|item)rank"),
    "grade": ("(relevance)?(grade|judge?ment|label)|relevance(score)?|rel|(is)?relevant", "score"),
    "subtopic": (f"(subtopic|intent|aspect|nugget|facet)s?{_ID}?", "iteration"),
    "title": (
        f"{_THINGS}?title",
        f"((line)?{_THINGS}s?)?name|headline",
        f"{_THINGS}?description",
        "tit(el|re|olo)|t[ií]tulo|(artikel|produkt)?bezeichnung|d[eé]signation|название|наименование|商品名称?",
    ),
    "description": (f"{_THINGS}?(description|desc)", "abstract|synopsis|overview|plot|summary"),
    "category": (
        f"{_THINGS}?(genres?|category|categories)",
        "category.+|.+category|tags?|topics?|department|section",
        "producttype|class",
    ),
    "brand": (f"{_THINGS}?brand(name)?", "vendor|manufacturer"),
    "price": (f"(unit|lineitem|variant|{_THINGS})?price",),
    "id": (f"{_ID}|identifier",),
}
_NAMES["key"] = (*_NAMES["item"][:2], *_NAMES["id"])  # of a table with a row for each item
# A nested field such as `stats.views` is often about the item, so for these roles its values must speak.
_NESTED = {"rating": "", "time": "", "event": "", "quantity": "quantity|qty"}

# These words only tell the user from the item, where the values could be either.
_MORE_PEOPLE = (
    "(student|pupil|learner|patron|borrower|subscriber|guest|patient|employee|donor|attendee|participant|"
    "candidate|applicant|kunden?|(be)?nutzer|klant|gebruiker|kli?ent|cliente|usu[aá]rio|utilisateur|utente|alumno|"
    "użytkownik|пользователь|клиент|покупатель|用户|客户|顧客|ユーザー?|会員|사용자|고객)"
)
_MORE_THINGS = (
    f"({_THINGS}s?|hotel|restaurant|dish|job|lesson|episode|show|podcast|artikel|ware|produ[ck]to?|produit|"
    "produto|prodotto|art[ií]c[uo]lo|libro|livre|buch|pel[ií]cula|товар|артикул|商品|상품)"
)
_AN_ID = f"({_ID}|num[eé]ro|nummer|num|n|c[oó]d(igo|ice)?|r[eé]f([eé]rence)?|код|编号|番号|コード)"
_OTHER_ID = (
    "(?!.*(order|invoice|transaction|receipt|basket|line|session|review|event|store|device|category))"
    "(.*(id|uuid)|id.+)"
)

# Looser patterns, which count only where the values agree.
_HINTS = {
    "user": (
        f"{_AN_ID}?(de|du|del|do)?({_MORE_PEOPLE}|{_PEOPLE}){_AN_ID}?",
        f"{_OTHER_ID}|.*({_PEOPLE}|profile).*(name|email)",
        "session",
    ),
    "item": (
        f"(?!{_VOUCHER}$){_AN_ID}?(de|du|del|do)?{_MORE_THINGS}{_AN_ID}?|brand{_ID}",
        f"{_OTHER_ID}|title|url|.*{_MORE_THINGS}(name|description|ur[il])",
    ),
    "rating": (
        f"(?!.*(av(era)?ge?|mean|total|count|num|imdb|critic|pred|seller|{_ID}$|length|help|age$))"
        "(.*(rating|stars|feedback|opinion|satisfaction|eventvalue|bewertung|sterne|[eé]toiles|[eé]valuation|"
        "calificaci|puntuaci|valoraci|estrell?as|avalia[cç]|valutazione|beoordeling|betyg|ocena|оценка|рейтинг|"
        f"评分|評分|評価|평점).*|(my|your|{_PEOPLE}|given)?"
        "(review)?(score|grade|vote|review|rated|mark|not[ae]|preference|pref)(value|given)?)",
    ),
    "time": (".*(time|date|stamp|epoch|[dn]at$|edon$|ts$).*|when|t|ts.*",),
    "event": (".*(event|action|behaviou?r|activity|feedback|type|kind|verb).*|status|vote|thumbs?",),
}
_HINTS["key"] = (
    f"(?!stock$|brand)({_HINTS['item'][0]})",
    "|".join((_NAMES["item"][2], *_NAMES["title"])),
    _HINTS["item"][1],
)

# What else a name may say of its column.
_MEANINGS = {
    "verdict": "(?!not|un|dis).*(recommend(s|ed)?|again|thumbs?up|positive|satisfied|enjoyed|feedback|"
    "(empf[oe]hl|recomi?end[ao]|recommand|consigli|gef[aä]ll|gust[aoó]).*)",
    "measure": ".*(day|week|month|quarter|hour|line|position|rank|page|level|tier|type|size|count|num|"
    f"priority|duration|minutes|seconds|amount|total|cost|fee$|tax|margin|profit|(?<!point)(?<!nto)s$|{_ID}$).*",
    "calendar": ".*(year|month|week|day|hour)",
    "attribute": ".*(birth|dob|release|publi|launch|signup|regist|join|since|expir|cancel|refund).*",
    "later": ".*(ship|deliver|due|return|update|modif|fulfil).*|end.*",
    "status": ".*(stat(us|e|o|ut)|estado).*",
    "account": f"({_PEOPLE}|account|subscription|plan).*",
    "distance": ".*(distance|dissimilarity).*|(l[12])?dist(score)?|.*(cost|loss|error|penalty)(score)?",
    "order": f"(order|invoice|transaction|receipt|basket|bill)(name|{_ID})?|{_VOUCHER}|name|id",
    "product": f"(url)?handle|(parent|(item|product)group|style)(sku|{_ID})?|product{_ID}",
    "shop": "(order|invoice|billing).*|.*(customer|buyer|shopper).*",
    "work": "book|movie|film|song|track|game|recipe|anime",
    "query": f"(query|topic|question|search){_ID}?|qid",
}
HINTED, UNNAMED = 10, 13  # ranks, above those of names


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).lower())


def _bare(name: str) -> str:
    """Drop what tools wrap a name in, and units in brackets."""
    return re.sub(r"^_source\.|:(token|float)(_seq)?$|\.\$\w+$|\(.*\)|\[.*\]", "", name[:100])


def _first(patterns: Sequence[str], name: str) -> int | None:
    text = normalised(name)
    return next(
        (place for place, pattern in enumerate(patterns) if text and re.fullmatch(pattern, text)), None
    )


@lru_cache(maxsize=2**14)
def name_rank(name: str, role: str) -> int:
    """Return how surely a name suggests a role, from 0 through `HINTED` to `UNNAMED`."""
    name, patterns = _bare(name), _NAMES[role]
    rank, field = _first(patterns, name), name.rpartition(".")[2]
    if "." in name and (rank is None or (rank > 1 and role in _NESTED)):
        own = [_NESTED[role]] if role in _NESTED else patterns[: 1 + (role == "title" and field != "name")]
        rank = None if _first(own, field) is None else len(patterns)
    if rank is None and (hint := _first(_HINTS.get(role, ()), name)) is not None:
        return HINTED + hint
    return UNNAMED if rank is None else rank


def sure_role(name: str) -> str | None:
    """Tell whether an item's field is plainly its title, its category or its price."""
    if normalised(name) == "name":
        return "title"
    return next((role for role in ("title", "category", "price") if name_rank(name, role) == 0), None)


@lru_cache(maxsize=4096)
def hinted(name: str, meaning: str) -> bool:
    return _first([_MEANINGS[meaning]], _bare(name)) is not None


def without_time_words(name: str) -> str:
    """Return what a date's or a clock's name says that it is of: "order" for `Order Date`."""
    return re.sub(
        "timeofday|date|day|time|clock|hour|utc|datum|uhrzeit|heure|fecha|hora", "", normalised(name)
    )


def is_column_name(text: str) -> bool:
    return any(name_rank(text, role) < HINTED for role in _NAMES) or normalised(text) in ("url", "session")


def best_matches(names: Sequence[str], role: str) -> list[str]:
    """Return the names that suggest a role most surely. A mere hint does not count."""
    best = min((name_rank(name, role) for name in names), default=UNNAMED)
    return [name for name in names if name_rank(name, role) == best < HINTED]


def named(names: Sequence[str], asked: str) -> str | None:
    """Find the column that a user means, whatever their case and punctuation."""
    if asked in names:
        return asked
    return next((name for name in names if normalised(name) == normalised(asked) != ""), None)


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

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
_RATING_ABROAD = (
    "bewertung|sterne|[eé]toiles|[eé]valuation|calificaci|puntuaci|valoraci|estrell?as|avalia[cç]|valutazione|"
    "beoordeling|betyg|ocena|оценка|рейтинг|评分|評分|評価|평점"
)
_DURATIONS = (
    "(?!.*(play|watch|dwell|read|run|(?<!re)view|listen|total|cook|prep|load|response|wait|lead|screen)(ing)?time$"
    "|.*(birth|release))"
)

# For each role, patterns from the surest to the least sure. Names are compared without case or punctuation.
_NAMES = {
    "user": (
        f"{_PEOPLE}{_ID}?|uid|custid",
        f".*{_PEOPLE}{_ID}|{_PEOPLE}(name|email)|users|(account|profile|household|query){_ID}?|qid",
        f"(userpseudo|anonymous|anon|distinct){_ID}",
        f"session{_ID}?|email",
    ),
    "item": (
        f"(?!(stock|content)$){_THINGS}{_ID}?|iid",
        f".*{_THINGS}{_ID}|.*(sku|asin)|items|ean|upc|gtin|(artist|album|app|course|place|venue|post|page|corpus|passage){_ID}?",
        f"brand{_ID}|{_THINGS}(name|title)|lineitemname|artistname|title|url",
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
    "title": (f"{_THINGS}?title", f"{_THINGS}?name|lineitemname|headline", f"{_THINGS}?description"),
    "description": (f"{_THINGS}?(description|desc)", "abstract|synopsis|overview|plot|summary"),
    "category": (
        f"{_THINGS}?(genres?|category|categories)",
        "category.+|.+category|tags?|topics?|department|section",
        "producttype",
    ),
    "brand": (f"{_THINGS}?brand(name)?", "vendor|manufacturer"),
    "price": (f"(unit|lineitem|{_THINGS})?price",),
    "id": (f"{_ID}|identifier",),
}
_PATTERNS = {role: [re.compile(pattern) for pattern in patterns] for role, patterns in _NAMES.items()}
# A nested field such as `stats.views` is often about the item, so for these roles its values must speak.
_NESTED = {"rating": None, "time": None, "event": None, "quantity": re.compile("quantity|qty")}

# Looser patterns, which count only where the values plainly agree.
_HINTS = {
    "rating": f"(?!.*(av(era)?ge?|mean|total|count|num|imdb|critic|pred|seller|{_ID}$|length|help|age$))"
    f"(.*(rating|stars|feedback|opinion|satisfaction|eventvalue|{_RATING_ABROAD}).*|(my|your|{_PEOPLE}|given)?"
    "(review)?(score|grade|vote|review|rated|mark|not[ae]|preference|pref)(value|given)?)",
    "time": ".*(time|date|stamp|epoch|[dn]at$|edon$|ts$).*|when|t|ts.*",
    "event": ".*(event|action|behaviou?r|activity|feedback|type|kind|verb).*|status|vote|thumbs?",
    "attribute": ".*(birth|dob|release|publi|launch|signup|regist|join|since|expir|cancel|refund).*",
    "distance": ".*(distance|dissimilarity).*|(l[12])?dist(score)?|.*(cost|loss|error|penalty)(score)?",
    "order": f"(order|invoice|transaction|receipt|basket|bill)(name|{_ID})?|name|id",
    "product": f"(url)?handle|(parent|(item|product)group|style)(sku|{_ID})?|product{_ID}",
    "shop": "(order|invoice|billing).*|.*(customer|buyer|shopper).*",
    "work": "book|movie|film|song|track|game|recipe|anime",
    "query": f"(query|topic|question|search){_ID}?|qid",
}


def normalised(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).lower())


@lru_cache(maxsize=4096)
def _tier(name: str, role: str) -> int | None:
    name = re.sub(r"^_source\.|:(token|float)$|\.\$\w+$|\(.*\)|\[.*\]", "", name[:100])  # wrappers and units
    tier = next(
        (tier for tier, pattern in enumerate(_PATTERNS[role]) if pattern.fullmatch(normalised(name))), None
    )
    if "." in name and (tier is None or (tier > 1 and role in _NESTED)):
        pattern = _NESTED.get(role, _PATTERNS[role][0])
        is_match = pattern and pattern.fullmatch(normalised(name.rpartition(".")[2]))
        return len(_PATTERNS[role]) if is_match else None
    return tier


def is_vague(name: str, role: str) -> bool:
    """Tell whether a name that suggests a role, such as `value` or `weight`, often means something else."""
    return _tier(name, role) != 0


def sure_role(name: str) -> str | None:
    """Tell whether an item's field is plainly its title, its category or its price."""
    if normalised(name) == "name":
        return "title"
    return next((role for role in ("title", "category", "price") if not is_vague(name, role)), None)


@lru_cache(maxsize=4096)
def hinted(name: str, kind: str) -> bool:
    return re.fullmatch(_HINTS[kind], normalised(name[:100])) is not None


def without_time_words(name: str) -> str:
    """Return what a date's or a clock's name says that it is of: "order" for `Order Date`."""
    return re.sub(
        "timeofday|date|day|time|clock|hour|utc|datum|uhrzeit|heure|fecha|hora", "", normalised(name)
    )


def is_column_name(text: str) -> bool:
    return any(_tier(text, role) is not None for role in _PATTERNS)


def by_confidence(names: Sequence[str], role: str) -> list[list[str]]:
    """Group the names that suggest a role, with the surest first."""
    tiers = {name: tier for name in names if (tier := _tier(name, role)) is not None}
    return [[name for name in tiers if tiers[name] == tier] for tier in sorted(set(tiers.values()))]


def best_matches(names: Sequence[str], role: str) -> list[str]:
    """Return the names that suggest a role most surely."""
    return next(iter(by_confidence(names, role)), [])


def named(names: Sequence[str], asked: str) -> str | None:
    """Find the column that a user means, whatever their case and punctuation."""
    if asked in names:
        return asked
    return next((name for name in names if normalised(name) == normalised(asked) != ""), None)


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

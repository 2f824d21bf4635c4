"""What requests may hold, and their limits."""

from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictInt,
    StrictStr,
    with_config,
)
from typing_extensions import TypedDict

from broaden import reach, variety
from broaden.data.ids import GAPS, key_of
from broaden.io.vectors import MAX_DIMENSIONS

MAX_BODY = 2**20
MAX_LARGE_BODY = 2**23  # 100 vectors of 3,072 numbers fit
MAX_QUERY = 2**15
MAX_N = 200
MAX_PAGE = 50
MAX_POOL = 10_000  # also of candidates
MAX_BATCH = 1000  # events, or the ids of one rule
MAX_STOCK = 50_000
MAX_CONDITIONS = 20
MAX_TEXT = 200

_NO_IDS = {*GAPS, "undefined"}  # what a client sends when it has lost the id


def is_text(text: str) -> bool:
    """Tell whether any database can store a string: it has no NUL, and no half of a surrogate pair."""
    return "\0" not in text and (text.isascii() or text.encode(errors="replace").decode() == text)


def _text(value: Any) -> str:
    text = str(value)
    if len(text) > MAX_TEXT:
        raise ValueError(f"it is longer than {MAX_TEXT} characters")
    if not is_text(text):
        raise ValueError("it holds a character that is not text")
    return text


def _id(value: Any) -> str:
    key = key_of(_text(value))
    if key in _NO_IDS:
        raise ValueError(f"{key!r} stands for a missing id")
    return key


Text = Annotated[str, AfterValidator(_text), Field(json_schema_extra={"maxLength": MAX_TEXT})]
_OR_NUMBER = GetPydanticSchema(lambda _, schema_of: schema_of(StrictStr | StrictInt | float))
Id = Annotated[str, _OR_NUMBER, AfterValidator(_id)]
TextId = Annotated[str, AfterValidator(_id), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_TEXT})]
Ids = Annotated[tuple[Id, ...], Field(max_length=MAX_BATCH)]
Conditions = Annotated[tuple[Text, ...], Field(max_length=MAX_CONDITIONS)]
# In a body, also an object from condition to amount.
Amounts = Annotated[
    Conditions,
    BeforeValidator(
        lambda given: [f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else given
    ),
]
Dial = Annotated[float, Field(ge=0, le=1)]
Score = Annotated[float, Field(ge=-1e30, le=1e30)]
Count = Annotated[int, Field(ge=1, le=MAX_POOL)]


def _one_of(names: Any) -> Any:
    return Annotated[Text, Field(json_schema_extra={"enum": list(names)})]


Method = _one_of(variety.METHODS)
ReachMethod = _one_of(reach.METHODS)


class Message(BaseModel):
    """Unknown names are kept, for `fields.ignored_names` to judge."""

    model_config = ConfigDict(allow_inf_nan=False, extra="allow", frozen=True)


class Dials(Message):
    variety: Dial | None = Field(None, description="How unlike each other the list's items are.")
    reach: Dial | None = Field(None, description="How much of the catalogue gets shown.")
    method: Method | None = Field(None, description="For variety.")  # type: ignore[valid-type]
    reach_method: ReachMethod | None = Field(None, description="For reach.")  # type: ignore[valid-type]


class ListRequest(Dials):
    n: int | None = Field(None, ge=1, le=MAX_N, description="Items in the list.")
    page: int | None = Field(None, ge=1, le=MAX_PAGE, description="Later pages repeat nothing.")
    explain: bool = Field(False, description="Add each item's reason and groups, and the list's measures.")
    allow: Ids | None = Field(None, description="List only these items.")
    exclude: Ids | None = Field(None, description="Never list these items.")
    pin: Ids | None = Field(None, description="Put these items first.")
    where: Conditions | None = Field(None, description="Filters on item columns, such as price<20.")
    cap: Conditions | None = Field(None, description="At most so many of a kind, such as brand=2.")
    boost: Amounts | None = Field(
        None, description="Relevance to add, such as margin>10=0.5; below 0 buries."
    )
    floors: Amounts | None = Field(None, description="At least so many in the list, such as genres=Comedy=2.")
    shares: Amounts | None = Field(None, description="Of everyone's slots, such as seller=local=0.2.")
    reach_by: Text | None = Field(None, description="An item column whose labels reach evens out.")
    min_score: Score | None = Field(None, description="A relevance floor.")
    repeats: bool | None = Field(None, description="Allow items that the user already has.")
    fallback: bool | None = Field(None, description="Top a short list up with popular items.")
    pool: Count | None = Field(None, description="Candidates that the dials choose from.")
    seed: int | None = Field(None, ge=0, lt=2**63, description="For the method `random`.")
    cluster_cap: Count | None = Field(None, description="clusdiv's own threshold, in place of variety.")
    bound: Count | None = Field(None, description="Choose among this many best.")
    weight: float | None = Field(None, ge=0, le=1e6, description="The method's weight, in place of variety.")
    rank_threshold: Score | None = Field(None, description="popularity's T_R, in place of reach.")
    key: Text | None = Field(None, description="What popularity ranks by.")


class PersonalRequest(ListRequest):
    user: Id | None = Field(None, description="Any id: a fitted user, or a visitor's session.")
    history: Ids | None = Field(None, description="Items just liked. They count for this request alone.")
    log: bool = Field(True, description="False for a preview, which is not logged as shown.")


class SimilarRequest(ListRequest):
    item: Id


@with_config(extra="allow")
class Candidate(TypedDict):  # a request may hold thousands, and a dict is read faster than a Message
    item: Id
    score: Score
    vector: NotRequired[Annotated[list[Score], Field(max_length=MAX_DIMENSIONS)] | None]


class RerankRequest(PersonalRequest):
    candidates: list[Candidate] = Field(max_length=MAX_POOL)


class Search(Message):
    q: Text = Field("", description="Some of a title's words, or an id.")
    n: int = Field(10, ge=1, le=MAX_N)


class Event(Message):
    user: Id
    item: Id
    event: Id | None = Field(None, description="click, cart, purchase, like, dismiss, ...")
    rating: float | None = Field(None, ge=-1e6, le=1e6)
    time: float | Text | None = Field(None, description="ISO 8601, or time since 1970. Now by default.")
    id: Text | StrictInt | None = Field(None, description="An id that the user has sent before is skipped.")
    request_id: Text | None = Field(None, description="Of the list that led to the event.")


class Undo(Message):
    user: Id
    id: Text = Field(description="The `id` that the event was posted with.")


class Availability(Message):
    available: list[Id] = Field([], max_length=MAX_STOCK)
    unavailable: list[Id] = Field([], max_length=MAX_STOCK)

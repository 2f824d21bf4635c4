"""What requests may hold, and their limits."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    create_model,
    with_config,
)
from typing_extensions import TypedDict

from broaden.data import fields
from broaden.data.ids import GAPS, key_of
from broaden.data.settings import SETTINGS
from broaden.io.vectors import MAX_DIMENSIONS
from broaden.store.schema import DIALS

MAX_BODY = 2**20
MAX_LARGE_BODY = 2**23  # 100 vectors of 3,072 numbers fit
MAX_QUERY = 2**15
MAX_N = 200
MAX_POOL = 10_000  # also of candidates
MAX_BATCH = 1000  # events, or the ids of one rule
MAX_STOCK = 50_000
MAX_CONDITIONS = 20
MAX_TEXT = 200
_MAX_SCORE = 1e30
_LIMITS = {"n": MAX_N, "page": 50}  # any other count with no bound of its own ends at MAX_POOL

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
_OR_NUMBER = GetPydanticSchema(lambda _, schema_of: schema_of(StrictStr | StrictInt | StrictFloat))
Id = Annotated[str, _OR_NUMBER, AfterValidator(_id)]
TextId = Annotated[str, AfterValidator(_id), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_TEXT})]
Ids = Annotated[tuple[Id, ...], Field(max_length=MAX_BATCH)]
Score = Annotated[float, Field(ge=-_MAX_SCORE, le=_MAX_SCORE)]
_Texts = Annotated[tuple[Text, ...], Field(max_length=MAX_CONDITIONS)]
_Label = Text | StrictBool | StrictInt | float
_Labels = Annotated[list[_Label], Field(max_length=MAX_BATCH)]
_TEXTS = TypeAdapter(_Texts)


def _type_of(name: str, field: fields.Field) -> Any:
    """Return the type of a setting in a request. It takes the Python form in JSON, and texts in a query."""
    match field:
        case fields.Count():
            most = _LIMITS.get(name, MAX_POOL if field.high == math.inf else field.high)
            return Annotated[int, Field(ge=field.low, le=most)]
        case fields.Number():
            return Annotated[float, Field(ge=max(field.low, -_MAX_SCORE), le=min(field.high, _MAX_SCORE))]
        case fields.Switch():
            return bool
        case fields.ItemIds():
            return Annotated[Ids, BeforeValidator(lambda ids: [ids] if isinstance(ids, str | int) else ids)]
        case fields.Conditions():
            return _Texts | Text | Annotated[dict[Text, _Label | _Labels], Field(max_length=MAX_CONDITIONS)]
        case fields.Amounts():
            amounts = Annotated[dict[Text, StrictInt | StrictFloat], Field(max_length=MAX_CONDITIONS)]

            def parsed(given: Any) -> Any:
                return given if isinstance(given, dict) else field.parse(name, _TEXTS.validate_python(given))

            return Annotated[amounts, BeforeValidator(parsed, json_schema_input_type=_Texts | amounts)]
    return Annotated[Text, Field(json_schema_extra={"enum": list(field.choices)})] if field.choices else Text


class Message(BaseModel):
    """Unknown names are kept, for `fields.ignored_names` to judge."""

    model_config = ConfigDict(allow_inf_nan=False, extra="allow", frozen=True)


def _taking(title: str, names: Iterable[str]) -> Any:
    """Return a message whose fields are these settings, each of which may be left out."""
    declared: dict[str, Any] = {}
    for name in names:
        field = SETTINGS[name]
        known_as = AliasChoices(name, field.alias) if field.alias else None
        about = Field(None, description=field.help, validation_alias=known_as)
        declared[name] = _type_of(name, field) | None, about
    return create_model(title, __base__=Message, **declared)


_SERVED = [name for name, field in SETTINGS.items() if not isinstance(field, fields.PythonOnly)]
_SERVED.remove("titles")  # a reply always has them
_AnySetting: Any = _taking("Settings", _SERVED)
_AnyDial: Any = _taking("Dials", DIALS)


class Dials(_AnyDial):
    """A user's own setting."""


class ListRequest(_AnySetting):
    @property
    def options(self) -> dict[str, Any]:
        """The settings that the request has set, as the library's keywords."""
        given = vars(self)
        return {
            name: given[name] for name in self.model_fields_set & SETTINGS.keys() if given[name] is not None
        }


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

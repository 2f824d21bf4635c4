"""The API's reference: the shapes of replies, the OpenAPI document, and the page at /docs.

Routes write their JSON directly, so the shapes only document it.
"""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field

from broaden import __version__
from broaden.service.middleware import GUARDED

Id = int | str
# The reference's own examples would be refused. It needs no key, so these hold no real id.
EVENT = {"user": "visitor-1", "item": "item-1", "event": "click"}
CANDIDATES = {"candidates": [{"item": "item-1", "score": 0.9}, {"item": "item-2", "score": 0.4}]}
ITEM = {"item": "item-1", "title": "Red wool scarf", "categories": ["Scarves", "Winter"], "price": 19.5}
FEED = {"user": "visitor-1", "n": 10, "after": ["item-1", "item-2"]}
SHELVES = {
    "user": "visitor-1",
    "shelves": [{"name": "for you", "n": 6}, {"name": "discover", "n": 6, "reach": 0.6}],
}
_SWAGGER = "static-offline-docs"
_PROBLEMS = {
    400: "The request cannot be read.",
    401: "The API key is missing or wrong.",
    403: "The request came from another site's page.",
    404: "There is no such thing.",
    413: "The body is too large.",
    414: "The query is too long.",
    415: "The body is not JSON.",
    422: "A value cannot be used; `detail` says which and why.",
    503: "The service is warming up, or the event store is down.",
}


class Problem(BaseModel):
    detail: str


class Reply(BaseModel):
    ignored: list[str] = Field([], description="The request's unknown names, if it had any.")


class Named(BaseModel):
    item: Id
    title: str = Field("", description="Where the item table has titles.")


class Listed(Named):
    rank: int
    score: float
    fallback: bool
    source: str = Field(
        "", description="With `explain`: ranking, dial, fallback, or the rule that placed it."
    )
    because: list[Named] = Field([], description="With `explain`: the user's items that led to it.")
    groups: list[str] = Field([], description="With `explain`: its categories, or else its cluster.")
    popularity: float | None = Field(None, description="With `explain`: the share of users who have met it.")


class Measures(BaseModel):
    seen_sameness: float | None = Field(
        description="How like those above it an item is, the top counting most."
    )
    sameness: float | None = Field(description="The mean similarity between the items.")
    near_duplicates: float | None = Field(description="The share of pairs that are near-duplicates.")
    barely_known: float | None = Field(description="The share of items that hardly anyone has liked.")
    judged_by: str = Field(description="What the first three were measured by: content, or else behaviour.")
    diversity: float | None = Field(description="One minus the mean similarity that the dial reads.")
    novelty: float | None = Field(description="Mean log₂(users / the item's users), in bits.")


class Dials(BaseModel):
    variety: float
    reach: float
    method: str
    reach_method: str


class ItemList(Reply):
    items: list[Listed]
    dials: Dials = Field(description="The setting that made the list.")
    request_id: str | None = Field(None, description="Send it with the events that the list leads to.")
    arm: str | None = None
    notes: list[str] = Field([], description="On each rule that was not met.")
    measures: Measures | None = Field(None, description="With `explain`.")


class Shelf(ItemList):
    name: str


class Shelves(Reply):
    shelves: list[Shelf]


class Match(Named):
    liked: bool = Field(False, description="Only where the request's `user` likes it.")


class Matches(Reply):
    items: list[Match]


class Receipt(Reply):
    accepted: int
    duplicates: int
    unknown_items: list[str] = Field(description="Their events are kept for the next fit.")


class Stored(Reply):
    added: int
    changed: int
    new_columns: list[str]
    taken_as: dict[str, str]


class Dropped(Reply):
    dropped: bool
    in_model: bool


class Stock(Reply):
    unavailable: int
    unknown_items: list[str]


class Posted(Named):
    id: str
    event: str | None
    rating: float | None


class Undone(Reply):
    events: int = Field(description="0 if there was no such event.")
    in_model: bool = Field(description="If so, the model was fitted on it, and has it until the next fit.")


class Profile(Reply):
    user: str
    in_model: bool
    arm: str | None
    saved: dict[str, float | str] | None
    dials: Dials = Field(description="What a request that sets no dial gets.")
    seen: int
    liked: list[Named] = Field(description="The latest few.")
    events: list[Posted] = Field(description="The latest few that have an `id`, and so can be undone.")


class Deletion(Reply):
    events: int
    impressions: int
    in_model: bool = Field(description="If so, the model file has their history until the next fit.")


class About(Reply):
    predictor: str | None = Field(description="None for a re-ranker.")
    users: int
    items: int
    loaded: float = Field(description="When, in seconds since 1970.")
    methods: list[str]
    grouped_by: str
    some_users: list[str]
    temporary: bool = Field(description="If so, the store is removed when the service stops.")


class Example(Reply):
    variety: float
    reach: float
    users: list[str] = Field(description="Those whose lists respond to both dials come first.")
    default: Dials = Field(description="The model's own setting.")


class Status(BaseModel):
    status: str


def documented_app(**options: Any) -> FastAPI:
    """Return an app that has no routes yet but those of its reference. `options` are FastAPI's."""
    responses: Any = {code: {"model": Problem, "description": text} for code, text in _PROBLEMS.items()}
    responses[400]["content"] = responses[413]["content"] = {"text/plain": {}}  # the server's own refusals
    app = FastAPIOffline(
        title="broaden",
        version=__version__,
        description="Lists with two live dials: `variety` within a list and `reach` across the catalogue.",
        docs_url=None,
        redoc_url=None,
        static_url=f"/{_SWAGGER}",
        servers=[{"url": "."}],  # like every link of ours, relative, so that any path prefix works
        root_path_in_servers=False,
        responses=responses,
        generate_unique_id_function=lambda route: route.name,
        **options,
    )

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="broaden's API",
            swagger_js_url=f"{_SWAGGER}/swagger-ui-bundle.js",
            swagger_css_url=f"{_SWAGGER}/swagger-ui.css",
            swagger_favicon_url="page/icon.svg",
        )

    return app


def document_key(app: FastAPI) -> None:
    """Mark the routes that need the API key. Call it once the app has them all."""
    document = app.openapi()  # FastAPI keeps this very dict
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path in filter(lambda path: path.startswith(GUARDED), document["paths"]):
        for operation in document["paths"][path].values():
            operation["security"] = [{"key": []}]

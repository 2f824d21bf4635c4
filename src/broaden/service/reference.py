"""The API's reference: its OpenAPI document, and the page at /docs that shows it."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi_offline import FastAPIOffline

from broaden import __version__
from broaden.service.guard import GUARDED
from broaden.service.replies import Problem

# The reference's own examples would be refused. It needs no key, so these hold no real id.
EVENT = {"user": "visitor-1", "item": "item-1", "event": "click"}
CANDIDATES = {"candidates": [{"item": "item-1", "score": 0.9}, {"item": "item-2", "score": 0.4}]}
ITEM = {"item": "item-1", "title": "Red wool scarf", "categories": ["Scarves", "Winter"], "price": 19.5}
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

"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp

from broaden.pipeline.shares import Unsolved, without_solving
from broaden.service import items, messages, openapi
from broaden.service.concurrency import FailFastPool, MicroBatcher, run_background_jobs
from broaden.service.messages import TextId, documented, read_query
from broaden.service.middleware import REFUSED, Guard, Shortcut, refuse, reply
from broaden.service.service import Service
from broaden.service.unknown_names import ignored_names

_PAGE = Path(__file__).parent / "page"
_PAGE_POLICY = {"content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"}
_THREADS = 8  # for reads, and as many for writes; each may hold a connection to the database
_SOLVERS = 2  # threads for the requests that must first solve for shares or reach_by


def create_app(service: Service) -> ASGIApp:
    service.join_experiment()
    ready = asyncio.Event()
    # Apart, so that writes which wait for a lock hold up no list.
    readers, writers = FailFastPool(_THREADS, "broaden-read"), FailFastPool(_THREADS, "broaden-write")
    solvers = FailFastPool(_SOLVERS, "broaden-solve")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(service), readers, writers, solvers:
            background = asyncio.create_task(run_background_jobs(service, ready))
            yield
            background.cancel()
            service.stopping.set()
            # A job's thread runs on, and SQLite crashes if a connection is closed while in use.
            await asyncio.get_running_loop().shutdown_default_executor()

    app = openapi.documented_app(
        lifespan=lifespan,
        max_body_size=messages.MAX_BODY,
        exception_handlers=dict.fromkeys(REFUSED, refuse),
    )

    async def read(work: Callable[..., Any], *arguments: Any, quick: bool = False) -> Any:
        """Run `work` on a thread, or here if it is so `quick` that handing it over would take longer."""
        await ready.wait()
        if quick and service.store.is_file:
            return work(*arguments)
        return await readers.run(work, *arguments)

    async def write(work: Callable[..., Any], *arguments: Any) -> Any:
        await ready.wait()
        return await writers.run(work, *arguments)

    def parse(request: Request, kind: type[messages.Message]) -> tuple[Any, list[str]]:
        """The message in a request's query, and the names in it that are ignored."""
        asked = read_query(request, kind, service.is_item)
        return asked, ignored_names([asked], (), service.item_columns()) if asked.model_extra else []

    def check(request: Request, *body: messages.Message) -> list[str]:
        """The names that are ignored, for a route that reads no query."""
        query = request.query_params if request.scope["query_string"] else ()
        return ignored_names(body, query, service.item_columns())

    async def solved(attempt: Awaitable[Any], work: Callable[[Any], Any], asked: Any) -> Any:
        """Return an attempt's list. One that needs solving is made again on threads kept for that."""
        try:
            return await attempt
        except Unsolved:
            return await solvers.run(work, asked)

    async def listed(work: Callable[[Any], Any], asked: Any, quick: bool) -> Any:
        return await solved(read(without_solving, work, asked, quick=quick), work, asked)

    batchers = {
        quick: MicroBatcher(partial(read, without_solving, service.recommend, quick=quick))
        for quick in (True, False)
    }

    async def recommended(asked: messages.PersonalRequest) -> Any:
        return await solved(batchers[_is_quick(asked)].answer(asked), service.recommend_one, asked)

    @app.get(
        "/v1/recommendations",
        response_model=openapi.ItemList,
        openapi_extra=documented(messages.PersonalRequest),
    )
    async def recommendations(request: Request) -> Response:
        """A list for a user or a visitor. Someone with no history gets popular items, marked `fallback`."""
        asked, ignored = parse(request, messages.PersonalRequest)
        return reply(ignored, await recommended(asked))

    @app.post("/v1/recommendations", response_model=openapi.ItemList)
    async def post_recommendations(
        request: Request, asked: Annotated[messages.PersonalRequest, Body(examples=[openapi.FEED])]
    ) -> Response:
        """The same list, for settings that are too long for a query, such as a feed's `after`."""
        return reply(check(request, asked), await recommended(asked))

    @app.post("/v1/shelves", response_model=openapi.Shelves)
    async def shelves(
        request: Request, asked: Annotated[messages.ShelvesRequest, Body(examples=[openapi.SHELVES])]
    ) -> Response:
        """Several named lists for one screen. Each comes after those before it, and so repeats nothing."""
        return reply(check(request, asked, *asked.shelves), await listed(service.shelves, asked, False))

    @app.post("/v1/events", response_model=openapi.Receipt)
    async def events(
        request: Request,
        batch: Annotated[
            list[messages.Event], Body(max_length=messages.MAX_BATCH, examples=[[openapi.EVENT]])
        ],
    ) -> Response:
        """Store what users did: all of the batch or none. The next list reflects it."""
        return reply(check(request, *batch), await write(service.add_events, batch))

    @app.delete("/v1/events", response_model=openapi.Undone, openapi_extra=documented(messages.Undo))
    async def undo(request: Request) -> Response:
        """Take back one event. The next list is as if it had never been posted."""
        asked, ignored = parse(request, messages.Undo)
        return reply(ignored, await write(service.undo, asked.user, asked.id))

    @app.post("/v1/rerank", response_model=openapi.ItemList, max_body_size=messages.MAX_LARGE_BODY)
    async def rerank(
        request: Request, asked: Annotated[messages.RerankRequest, Body(examples=[openapi.CANDIDATES])]
    ) -> Response:
        """One list from another system's scores, on any scale."""
        reranker, candidates = service.deployments[-1], asked.candidates
        # A model calibrates itself on each request's candidates.
        quick = not reranker.is_model and _is_quick(asked) and len(candidates) <= 2000
        quick = quick and not any("vector" in candidate for candidate in candidates)
        return reply(check(request, asked), await listed(service.rerank, asked, quick))

    @app.get(
        "/v1/similar", response_model=openapi.ItemList, openapi_extra=documented(messages.SimilarRequest)
    )
    async def similar(request: Request) -> Response:
        """Items like this one, with the same dials. With a `user`, what they have is left out."""
        asked, ignored = parse(request, messages.SimilarRequest)
        return reply(ignored, await listed(service.similar, asked, _is_quick(asked)))

    @app.post("/v1/similar", response_model=openapi.ItemList)
    async def post_similar(
        request: Request,
        asked: Annotated[messages.SimilarRequest, Body(examples=[openapi.FEED | {"item": "item-3"}])],
    ) -> Response:
        """The same list, for settings that are too long for a query."""
        return reply(check(request, asked), await listed(service.similar, asked, _is_quick(asked)))

    @app.get("/v1/search", response_model=openapi.Matches, openapi_extra=documented(messages.Search))
    async def search(request: Request) -> Response:
        """Items by title, as someone types it, or by id. With no `q`, the most popular."""
        asked, ignored = parse(request, messages.Search)
        return reply(ignored, await read(service.search, asked.q, asked.n, asked.user))

    @app.post("/v1/availability", response_model=openapi.Stock)
    async def availability(
        request: Request, change: Annotated[messages.Availability, Body(examples=[{"available": ["item-1"]}])]
    ) -> Response:
        """Take items out of every list, or put them back."""
        return reply(check(request, change), await write(service.set_availability, change))

    @app.put("/v1/items", response_model=openapi.Stored, max_body_size=messages.MAX_LARGE_BODY)
    async def put_items(
        request: Request,
        batch: Annotated[list[items.Item], Body(max_length=messages.MAX_BATCH, examples=[[openapi.ITEM]])],
    ) -> Response:
        """Add items, or change some of their fields: all of the batch or none. The next list reflects it."""
        return reply(check(request), await write(service.put_items, batch))

    @app.delete("/v1/items/{item:path}/changes", response_model=openapi.Dropped)
    async def forget_item(request: Request, item: TextId) -> Response:
        """Drop the fields that were put for an item, so that the model's own count again."""
        return reply(check(request), await write(service.forget_item, item))

    @app.put("/v1/users/{user:path}/dials", response_model=openapi.Profile)
    async def save_dials(
        request: Request,
        user: TextId,
        dials: Annotated[messages.DialsRequest, Body(examples=[{"variety": 0.4, "reach": 0.3}])],
    ) -> Response:
        """Save a user's own setting. An empty object clears it."""
        return reply(check(request, dials), await write(service.save_dials, user, dials))

    @app.get("/v1/users/{user:path}", response_model=openapi.Profile)
    async def profile(request: Request, user: TextId) -> Response:
        """A user's setting, arm and latest likings."""
        return reply(check(request), await read(service.profile, user))

    @app.delete("/v1/users/{user:path}", response_model=openapi.Deletion)
    async def delete_user(request: Request, user: TextId) -> Response:
        """Delete a user's events, impressions and setting from the store."""
        return reply(check(request), await write(service.delete_user, user))

    @app.get("/v1/model", response_model=openapi.About)
    async def model(request: Request) -> Response:
        """What is being served."""
        return reply(check(request), await read(service.about))

    @app.get("/v1/example", response_model=openapi.Example)
    async def example(request: Request) -> Response:
        """What the page opens on: the lowest setting of each dial that evidently changes most lists."""
        return reply(check(request), await read(service.example))

    @app.post("/v1/model/reload", response_model=openapi.About)
    async def reload(request: Request) -> Response:
        """Take up a changed model file now, rather than within a second, and say why if it is refused."""
        ignored = check(request)
        await read(service.swap, True)
        return reply(ignored, await read(service.about))

    @app.get("/healthz", response_model=openapi.Status)
    async def healthz() -> Response:
        """The process is alive."""
        return reply([], {"status": "ok"})

    @app.get("/readyz", response_model=openapi.Status)
    async def readyz() -> Response:
        """The kernels are warm and events can be stored."""
        if not ready.is_set():
            raise HTTPException(503, "warming up")
        await read(service.store.state, None, quick=True)
        await write(service.store.check_writable)
        return reply([], {"status": "ready"})

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(await asyncio.to_thread(service.metrics), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return Response((_PAGE / "index.html").read_bytes(), headers=_PAGE_POLICY, media_type="text/html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    if service.options.api_key:
        openapi.document_key(app)
    return Guard(Shortcut(app, recommendations, similar, search), service.options, service.telemetry)


def _is_quick(asked: messages.ListRequest) -> bool:
    return (asked.n or 20) * (asked.page or 1) <= 100 and (asked.pool or 0) + (asked.bound or 0) <= 2000

"""Calls the busiest routes directly, since FastAPI's layers around a route take as long as making a list."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from broaden.service.responses import REFUSED, refuse


class Shortcut:
    def __init__(self, app: FastAPI, *endpoints: Callable[[Request], Awaitable[Response]]) -> None:
        """The `endpoints` are the app's own, for GET on a fixed path, and need nothing but the request."""
        self._app = app
        self._routes = {
            route.path: route
            for route in app.routes
            if isinstance(route, APIRoute) and route.endpoint in endpoints
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_get = scope.get("method") == "GET"
        route = is_get and self._routes.get(scope["path"].removeprefix(scope.get("root_path", "")))
        if not route:
            return await self._app(scope, receive, send)
        scope["route"], request = route, Request(scope)
        try:
            response = await route.endpoint(request)
        except REFUSED as error:
            response = await refuse(request, error)
        await response(scope, receive, send)

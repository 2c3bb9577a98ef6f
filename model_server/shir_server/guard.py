"""Who may use the server, and what it says when a request fails."""

import json
import logging
import secrets
import traceback

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from napari_shir.api.types import MAX_BODY_BYTES, Failure
from napari_shir.errors import ServerError, ShirError

LIVENESS_ROUTE = "/health"

_log = logging.getLogger("uvicorn.error")


class Guard:
    """Middleware that checks a request's origin, token and length before its body is read."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._authorisation = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on to the app, or refuse it."""
        if scope["type"] != "http":  # starting and stopping; there are no WebSocket routes
            await self._app(scope, receive, send)
            return
        try:
            await (self._refusal(scope) or self._app)(scope, receive, send)
        except Exception as error:
            # An error's own words may quote a report or a slide's metadata.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request failed with %s:\n%s", type(error).__name__, frames)
            failure = ServerError(f"The model server failed: {error!r}. Its log says where.")
            await refuse(500, failure)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if "origin" in headers:
            return refuse(403, ServerError("Web pages may not use the model server."))
        given = headers.get("authorization", "").encode()
        has_token = secrets.compare_digest(given, self._authorisation)
        if not has_token and scope["path"] != LIVENESS_ROUTE:
            return refuse(401, ServerError("The model server's token is missing or wrong."))
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            limit = f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes."
            return refuse(413, ShirError(limit))
        return None


def refuse(status_code: int, error: ShirError) -> Response:
    """Make the reply for an error, from which `Client` raises the same kind of error."""
    failure = Failure.model_construct(error=type(error).__name__, message=str(error))
    return Response(json.dumps(vars(failure)), status_code, media_type="application/json")

"""The server's routes."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from napari_shir.api import types
from napari_shir.api.discovery import LOOPBACK_NAMES
from napari_shir.engine import Engine
from napari_shir.errors import ShirError
from shir_server.commands import add_command_routes
from shir_server.guard import LIVENESS_ROUTE, Guard, refuse

_UNKNOWN_FIELD = ("extra_forbidden", "unexpected_keyword_argument")  # of a model; of a dataclass
_NO_SUCH_FIELD = "There is no such field. /openapi.json lists those that there are."


def create_app(engine: Engine, token: str) -> FastAPI:
    """Build the HTTP app that answers with this engine, for callers who have the token."""
    app = FastAPI(
        title="napari-shir model server",
        version=version("napari-shir"),
        responses={"4XX": {"model": types.Failure, "description": "Refused, with the reason"}},
        dependencies=[Depends(_refuse_query)],
        docs_url=None,  # those pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, token=token)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=LOOPBACK_NAMES)

    @app.exception_handler(ShirError)
    async def on_user_error(_request: Request, error: ShirError) -> Response:
        return refuse(400, error)

    @app.exception_handler(RequestValidationError)
    async def on_bad_request(_request: Request, error: RequestValidationError) -> Response:
        # A misspelt field also makes the right one missing, and is the cause to name.
        first = min(error.errors(), key=lambda fault: fault["type"] not in _UNKNOWN_FIELD)
        reason = _NO_SUCH_FIELD if first["type"] in _UNKNOWN_FIELD else first["msg"]
        return refuse(422, ShirError(f"{'.'.join(map(str, first['loc']))}: {reason}"))

    @app.exception_handler(HTTPException)
    async def on_other_refusal(_request: Request, error: HTTPException) -> Response:
        response = refuse(error.status_code, ShirError(error.detail))
        response.headers.update(error.headers or {})
        return response

    @app.get(LIVENESS_ROUTE)
    async def health() -> dict[str, bool]:
        return {"alive": True}

    @app.get("/v1/status", response_model=types.Status, dependencies=[Depends(_refuse_body)])
    def status() -> Response:
        return _reply(engine.status())

    @app.post("/v1/prepare", response_model=types.Status, dependencies=[Depends(_refuse_body)])
    def prepare() -> Response:
        return _reply(engine.prepare())

    @app.post("/v1/recommend", response_model=types.Recommendation)
    def recommend(request: types.RecommendRequest) -> Response:
        return _reply(engine.recommend(**dict(request)))

    @app.post("/v1/prefetch", status_code=204)
    async def prefetch(request: types.PrefetchRequest) -> None:
        engine.prefetch(request.views, client=request.client)

    @app.post("/v1/regions", response_model=types.SimilarRegions)
    def regions(request: types.RegionRequest) -> Response:
        return _reply(engine.similar_regions(**dict(request)))

    @app.post("/v1/evidence", response_model=types.EvidenceMap)
    def evidence(request: types.EvidenceRequest) -> Response:
        return _reply(engine.evidence(**dict(request)))

    @app.post("/v1/places", response_model=types.TellingPlaces)
    def places(request: types.PlacesRequest) -> Response:
        return _reply(engine.telling_places(**dict(request)))

    add_command_routes(app, engine)
    return app


class _NoFields(BaseModel, extra="forbid"):
    pass


async def _refuse_query(request: Request) -> None:
    for name in request.query_params:
        raise HTTPException(422, f"query.{name}: No route takes parameters in its address.")


async def _refuse_body(request: Request) -> None:
    """Refuse a body on a route that takes none. FastAPI would ignore it."""
    try:
        _NoFields.model_validate_json(await request.body() or "{}")
    except ValidationError as error:
        first = error.errors()[0]
        raise RequestValidationError([first | {"loc": ("body", *first["loc"])}]) from None


def _reply(result: BaseModel) -> Response:
    """Serialise a result directly. FastAPI would validate it again, in yet another thread."""
    return Response(result.model_dump_json(), media_type="application/json")

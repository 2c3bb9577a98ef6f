"""The server's routes."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from napari_shir.api.evidence import EvidenceMap, EvidenceRequest
from napari_shir.api.rendezvous import LOOPBACK_NAMES
from napari_shir.api.types import (
    Failure,
    PrefetchRequest,
    Recommendation,
    Recommender,
    RecommendRequest,
    RegionRequest,
    SimilarRegions,
    Status,
)
from napari_shir.errors import ShirError
from shir_server.guard import LIVENESS_ROUTE, Guard, refuse


def create_app(engine: Recommender, token: str) -> FastAPI:
    app = FastAPI(
        title="napari-shir model server",
        version=version("napari-shir"),
        responses={"4XX": {"model": Failure, "description": "Refused, with the reason"}},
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
        first = error.errors()[0]
        return refuse(422, ShirError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}"))

    @app.exception_handler(HTTPException)
    async def on_other_refusal(_request: Request, error: HTTPException) -> Response:
        response = refuse(error.status_code, ShirError(error.detail))
        response.headers.update(error.headers or {})
        return response

    @app.get(LIVENESS_ROUTE)
    async def health() -> dict[str, bool]:
        return {"alive": True}

    @app.get("/v1/status", response_model=Status)
    def status() -> Response:
        return _reply(engine.status())

    @app.post("/v1/prepare", response_model=Status)
    def prepare() -> Response:
        return _reply(engine.prepare())

    @app.post("/v1/recommend", response_model=Recommendation)
    def recommend(request: RecommendRequest) -> Response:
        return _reply(engine.recommend(request.views, request.top, request.text, request.options))

    @app.post("/v1/prefetch", status_code=204)
    async def prefetch(request: PrefetchRequest) -> None:
        engine.prefetch(request.views)

    @app.post("/v1/regions", response_model=SimilarRegions)
    def regions(request: RegionRequest) -> Response:
        asked = (request.view, request.polygon, request.top, request.blinding)
        return _reply(engine.similar_regions(*asked))

    @app.post("/v1/evidence", response_model=EvidenceMap)
    def evidence(request: EvidenceRequest) -> Response:
        asked = (request.slide_id, request.label, request.views, request.most_tiles)
        return _reply(engine.evidence(*asked))

    return app


def _reply(result: BaseModel) -> Response:
    """FastAPI would check it again, in yet another thread."""
    return Response(result.model_dump_json(), media_type="application/json")

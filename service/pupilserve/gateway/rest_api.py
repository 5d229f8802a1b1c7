"""The HTTP routes."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from pupilserve.errors import InvalidInputError, PupilserveError, format_validation_errors
from pupilserve.gateway import openapi
from pupilserve.gateway.preview import create_preview
from pupilserve.gateway.service import InferenceService
from pupilserve.gateway.statuses import report_error
from pupilserve.gateway.uploads import read_upload
from pupilserve.gateway.websocket_api import serve_websocket
from pupilserve.protocol.replies import EyeReply, FacesReply

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:"
    )
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_NUMBER = r"-?[0-9]+(\.[0-9]+)?"

BoxText = Annotated[str, Field(pattern=f"^{_NUMBER}(,{_NUMBER}){{3}}$", examples=["178,60,95,115"])]


class Readiness(BaseModel):
    ready: bool
    problems: list[str]


def create_app(service: InferenceService) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="pupilserve",
        version=version("pupilserve"),
        description=openapi.DESCRIPTION,
        redoc_url=None,
    )
    _add_image_routes(app, service)
    _add_monitoring_routes(app, service)
    _add_page_routes(app, service)

    async def handle_error(_: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            error = InvalidInputError(format_validation_errors(error.errors()))
        return create_error_response(service, error)

    for error_type in (PupilserveError, RequestValidationError, Exception):
        app.add_exception_handler(error_type, handle_error)
    openapi.patch_specification(app.openapi())
    return app


def create_error_response(service: InferenceService, error: Exception) -> Response:
    status = report_error(error, service.metrics)
    body = openapi.Problem(error=status.kind, detail=status.detail)
    return _create_json_response(body, status.http_code)


def _add_image_routes(app: FastAPI, service: InferenceService) -> None:
    max_bytes = service.settings.max_image_bytes

    @app.post("/v1/eye", response_model=EyeReply, **openapi.EYE_ROUTE)
    async def detect_eye(request: Request) -> Response:
        """The pupil in a near-eye image, or null if none is visible."""
        _authenticate_request(service, request)
        async with service.admit_request() as reserve_bytes:
            content = await read_upload(request, max_bytes, reserve_bytes)
            return _create_json_response(await service.detect_pupil(content, "http"))

    @app.post("/v1/face", response_model=FacesReply, **openapi.FACES_ROUTE)
    async def locate_faces(
        request: Request,
        box: Annotated[
            list[BoxText], Query(description="x,y,width,height of a face. Skips face detection")
        ] = [],  # noqa: B006  # FastAPI copies it
        min_face_px: Annotated[
            float | None, Query(description="The width of the smallest face to detect")
        ] = None,
    ) -> Response:
        """Both pupils of every face in an image."""
        _authenticate_request(service, request)
        boxes = [[float(number) for number in text.split(",")] for text in box]
        async with service.admit_request() as reserve_bytes:
            content = await read_upload(request, max_bytes, reserve_bytes)
            reply = await service.locate_faces(content, boxes, min_face_px, "http")
            return _create_json_response(reply)


def _add_monitoring_routes(app: FastAPI, service: InferenceService) -> None:
    """Each route's `name` is part of its published OpenAPI operation id."""

    @app.get("/healthz", name="liveness")
    async def get_liveness() -> dict[str, bool]:
        """Succeeds whenever the process responds."""
        return {"live": True}

    @app.get(
        "/readyz", name="readiness", response_model=Readiness, responses={503: {"model": Readiness}}
    )
    async def get_readiness() -> Response:
        """Succeeds while the gateway accepts requests. Otherwise `problems` lists the reasons."""
        errors = service.readiness_errors
        readiness = Readiness(ready=not errors, problems=errors)
        return _create_json_response(readiness, 503 if errors else 200)

    @app.get(
        "/metrics",
        name="metrics",
        response_class=Response,
        responses=openapi.get_error_responses(401, 403),
        openapi_extra=openapi.API_KEY_REQUIREMENT,
    )
    def get_metrics(request: Request) -> Response:
        """Metrics in the Prometheus text format."""
        _authenticate_request(service, request, for_metrics=True)
        text = generate_latest(service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _add_page_routes(app: FastAPI, service: InferenceService) -> None:
    app.mount("/static", StaticFiles(directory=_PAGE_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return FileResponse(_PAGE_DIRECTORY / "index.html", headers=_PAGE_HEADERS)

    @app.post("/v1/preview", include_in_schema=False)
    async def convert_to_preview(request: Request) -> Response:
        _authenticate_request(service, request)
        async with service.admit_request() as reserve_bytes:
            content = await read_upload(request, service.settings.max_image_bytes, reserve_bytes)
            preview = await service.runner.convert_file(content, create_preview)
            return Response(preview, media_type="image/jpeg")

    @app.websocket("/v1/track")
    async def track_frames(socket: WebSocket) -> None:
        await serve_websocket(service, socket)


def _authenticate_request(
    service: InferenceService, request: Request, for_metrics: bool = False
) -> None:
    service.authenticator.verify_header(request.headers.get("authorization", ""), for_metrics)


def _create_json_response(body: BaseModel, status_code: int = 200) -> Response:
    headers = _HEADERS_BY_STATUS.get(status_code)
    return Response(body.model_dump_json(), status_code, headers, "application/json")

"""The parts of the OpenAPI specification that FastAPI cannot derive from the routes' types."""

from typing import Any

from pydantic import BaseModel

DESCRIPTION = """
Pupil detection in single images. Open a route, press **Try it out**, and choose a file. If the
gateway has API keys, enter one under **Authorize** first.

Streams of frames use gRPC or the WebSocket `/v1/track`, which OpenAPI cannot describe.

Coordinates are pixels of the upright image: x to the right, y down, and (0, 0) at the centre of
the top-left pixel.
"""


# The class name is published, as the name of the schema.
class Problem(BaseModel):
    """An error. `error` is a stable identifier, and `detail` describes the cause."""

    error: str
    detail: str


# The values are (kind, description, example detail).
_ERRORS_BY_STATUS = {
    400: ("invalid_input", "The image or a parameter is invalid.", "the image is empty"),
    401: (
        "unauthenticated",
        "The API key is missing or invalid.",
        "send a valid API key as 'Authorization: Bearer KEY'",
    ),
    403: (
        "forbidden",
        "The Host or Origin header is not allowed.",
        "the Host header is not allowed: use localhost, or add the host name to --allowed-hosts",
    ),
    408: ("idle", "The request timed out.", "the request timed out after 60 s"),
    413: (
        "too_large",
        "The image has too many bytes or pixels.",
        "the body exceeds the limit of 50,000,000 bytes",
    ),
    429: (
        "overloaded",
        "The gateway is at capacity. Retry after `Retry-After` seconds.",
        "64 images are pending; retry later",
    ),
    500: (
        "internal",
        "An unexpected error in the gateway.",
        "internal error; see the gateway's log",
    ),
    503: (
        "unavailable",
        "The gateway is shutting down, or Triton is unavailable. A retry may succeed.",
        "the gateway is shutting down",
    ),
}
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_FORM_SCHEMA = {"type": "object", "required": ["file"], "properties": {"file": _FILE_SCHEMA}}
_IMAGE_BODY = {
    "required": True,
    "description": "A PNG, JPEG, BMP, TIFF, PGM or WebP file.",
    "content": {
        "multipart/form-data": {"schema": _FORM_SCHEMA},
        "application/octet-stream": {"schema": _FILE_SCHEMA},
    },
}
API_KEY_REQUIREMENT: dict[str, Any] = {"security": [{"apiKey": []}]}


def get_error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {
            "model": Problem,
            "description": description,
            "content": {"application/json": {"example": {"error": kind, "detail": detail}}},
        }
        for status, (kind, description, detail) in _ERRORS_BY_STATUS.items()
        if status in statuses
    }


def _describe_image_route(example: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments of a route that takes an image and responds like `example`."""
    return {
        "responses": {
            200: {"content": {"application/json": {"example": example}}},
            **get_error_responses(*_ERRORS_BY_STATUS),
        },
        "openapi_extra": {**API_KEY_REQUIREMENT, "requestBody": _IMAGE_BODY},
    }


def patch_specification(specification: dict[str, Any]) -> None:
    """Adds the security scheme, and removes FastAPI's 422: an invalid parameter gets 400 here."""
    components = specification["components"]
    components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    for path in specification["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)


def _create_eye_example(x: float, y: float) -> dict[str, float]:
    return {"x": x, "y": y, "confidence": 0.98, "openness": 0.7}


_EYE_EXAMPLE = {
    "width": 320,
    "height": 240,
    "pupil": {
        "x": 184.5,
        "y": 109.5,
        "radius": 18.0,
        "semi_major": 18.3,
        "semi_minor": 17.7,
        "angle_deg": 68.0,
        "confidence": 0.99,
    },
}
_FACES_EXAMPLE = {
    "width": 512,
    "height": 512,
    "faces": [
        {
            "box": [178, 60, 95, 115],
            "image_left": _create_eye_example(203.5, 101.0),
            "image_right": _create_eye_example(246.5, 103.5),
            "confidence": 0.99,
        }
    ],
}
EYE_ROUTE = _describe_image_route(_EYE_EXAMPLE)
FACES_ROUTE = _describe_image_route(_FACES_EXAMPLE)

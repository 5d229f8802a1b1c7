"""Reads the image from an HTTP request: the body itself, or its multipart field `file`."""

from collections.abc import Callable

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File
from starlette.requests import ClientDisconnect, Request

from pupilserve.errors import InvalidInputError, TooLargeError

_MAX_FORM_PARTS = 32


async def read_upload(
    request: Request, max_bytes: int, reserve_bytes: Callable[[int], None]
) -> bytes:
    """Detects a form from the body, because clients often send an incorrect Content-Type."""
    size_error = TooLargeError(f"the body exceeds the limit of {max_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    chunks, size_bytes = [], 0
    try:
        async for chunk in request.stream():
            size_bytes += len(chunk)
            if size_bytes > max_bytes:
                raise size_error
            reserve_bytes(len(chunk))
            chunks.append(chunk)
    except ClientDisconnect as error:
        raise InvalidInputError("the client disconnected before the end of the body") from error
    body = b"".join(chunks)
    return _extract_form_file(body) if body.startswith(b"--") else body


def _extract_form_file(body: bytes) -> bytes:
    boundary = body[2:80].partition(b"\r\n")[0]
    if body.count(b"\r\n--" + boundary) > _MAX_FORM_PARTS:
        raise InvalidInputError(f"the form has over {_MAX_FORM_PARTS} parts")
    parts: list[tuple[bytes | None, bytes]] = []

    def add_file_part(file: File) -> None:
        file.file_object.seek(0)
        parts.append((file.field_name, file.file_object.read()))

    try:
        parser = FormParser(
            "multipart/form-data",
            lambda field: parts.append((field.field_name, field.value or b"")),
            add_file_part,
            boundary=boundary,
            config={"MAX_MEMORY_FILE_SIZE": len(body)},  # never spool an image to disk
        )
        parser.write(body)
        parser.finalize()
    except (FormParserError, ValueError) as error:
        raise InvalidInputError("the multipart form is malformed") from error
    files = [content for name, content in parts if name == b"file"]
    if len(files) != 1:
        raise InvalidInputError(f"the form must have one field named 'file', not {len(files)}")
    return files[0]

"""Image validation and decoding."""

import io
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pupilserve.errors import InvalidInputError, TooLargeError

Image = NDArray[Any]

MAX_PIXELS = 64_000_000
MAX_SIDE_PX = 16_384
MIN_SIDE_PX = 16
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP")

# Pillow warns of sizes that `validate_image_size` rejects anyway.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def validate_image_size(width: int, height: int, max_pixels: int = MAX_PIXELS) -> None:
    if width * height > max_pixels or max(width, height) > MAX_SIDE_PX:
        raise TooLargeError(
            f"the image is {width}x{height}; the limit is {max_pixels:,} pixels"
            f" and {MAX_SIDE_PX:,} a side"
        )
    if min(width, height) < MIN_SIDE_PX:
        raise InvalidInputError(
            f"the image is {width}x{height}; each side must be at least {MIN_SIDE_PX} pixels"
        )


def validate_image(image: Image) -> Image:
    """The image as a contiguous grey, BGR or BGRA array, or an `InvalidInputError`."""
    if not isinstance(image, np.ndarray):
        raise InvalidInputError(f"the image must be a NumPy array, not {type(image).__name__}")
    if image.dtype.char not in "BH":
        raise InvalidInputError(f"the image must be uint8 or uint16, not {image.dtype}")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InvalidInputError(
            f"the image's shape must be (height, width) or (height, width, 1, 3 or 4),"
            f" not {image.shape}"
        )
    validate_image_size(image.shape[1], image.shape[0])
    return np.ascontiguousarray(image, image.dtype.char)  # in native byte order


def read_pixel_count(encoded: bytes, max_pixels: int = MAX_PIXELS) -> int:
    """The pixel count in a file's header, checked against the limits without decoding."""
    try:
        width, height = PIL.Image.open(io.BytesIO(encoded), formats=_FORMATS).size
    except PIL.Image.DecompressionBombError as error:
        raise TooLargeError(f"the image is over the limit of {max_pixels:,} pixels") from error
    except Exception as error:  # Pillow's parsers raise many exception types on a damaged header
        cause = (
            "is damaged, or is not a PNG, JPEG, BMP, TIFF, PGM or WebP file"
            if encoded
            else "is empty"
        )
        raise InvalidInputError(f"the image {cause}") from error
    validate_image_size(width, height, max_pixels)
    return width * height


def decode_image(encoded: bytes) -> Image:
    """The upright grey image in a file whose size `read_pixel_count` has accepted."""
    try:
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        raise InvalidInputError("the image is damaged or truncated") from error
    if image is None:
        raise InvalidInputError("the image is damaged or truncated")
    return validate_image(image)


def read_image(path: Path) -> Image:
    try:
        encoded = path.read_bytes()
        read_pixel_count(encoded)
        return decode_image(encoded)
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except InvalidInputError as error:
        raise type(error)(f"{path}: {error}") from error

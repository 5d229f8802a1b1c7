"""Preview images for the page, because browsers cannot display every supported format."""

import cv2
import numpy as np

from pupilserve.vision.crop import convert_to_uint8
from pupilserve.vision.images import decode_image

_MAX_SIDE_PX = 1280


def create_preview(encoded: bytes) -> bytes:
    """An upright 8-bit JPEG. `encoded` must have passed `read_pixel_count`."""
    image = decode_image(encoded)  # rejects a damaged file with the same error as the other routes
    colour = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYCOLOR)
    if image.itemsize == 1 and colour is not None:
        image = colour
    scale = min(1, _MAX_SIDE_PX / max(image.shape[:2]))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", convert_to_uint8(resized))[1].tobytes()

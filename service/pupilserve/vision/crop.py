"""The similarity transform from an image to a network's input, shared by training and serving."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from pupilserve.errors import InvalidInputError
from pupilserve.vision.images import Image

Point = tuple[float, float]

_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# Above this output size, OpenCV starts threads that spin for longer than the warp takes.
_MAX_SINGLE_THREAD_PIXELS = 65_536
_WHITE_QUANTILE = 0.95
_WHITE_HEADROOM = 2


class CropTransform(NamedTuple):
    """A `width` by `height` patch centred on (x, y), with `scale` image pixels per patch pixel."""

    x: float
    y: float
    scale: float
    width: int
    height: int
    angle_rad: float = 0.0

    @classmethod
    def from_image(cls, image: Image, width: int, height: int) -> Self:
        """The full image, letterboxed."""
        row_count, column_count = image.shape[:2]
        scale = max(column_count / width, row_count / height)
        return cls((column_count - 1) / 2, (row_count - 1) / 2, scale, width, height)

    def to_image(self, x: float, y: float) -> Point:
        cos, sin = self.scale * math.cos(self.angle_rad), self.scale * math.sin(self.angle_rad)
        x, y = x - (self.width - 1) / 2, y - (self.height - 1) / 2
        return self.x + cos * x - sin * y, self.y + sin * x + cos * y

    def to_patch(self, x: float, y: float) -> Point:
        cos, sin = math.cos(self.angle_rad) / self.scale, math.sin(self.angle_rad) / self.scale
        x, y = x - self.x, y - self.y
        return (self.width - 1) / 2 + cos * x + sin * y, (self.height - 1) / 2 - sin * x + cos * y

    def crop_image(self, image: Image) -> Image:
        """The patch as a network's input: grey uint8."""
        return convert_to_uint8(self.sample_image(image))

    def sample_image(self, image: Image) -> Image:
        """The grey patch at the image's bit depth. The cost is independent of the image's size."""
        if not math.isfinite(self.x + self.y + self.scale + self.angle_rad):  # OpenCV would crash
            raise InvalidInputError(
                f"crop parameters must be finite: x={self.x}, y={self.y}, scale={self.scale},"
                f" angle_rad={self.angle_rad}"
            )
        # Bilinear interpolation aliases at larger scales, so those are supersampled and averaged.
        supersampling = 1 if self.scale <= 2.7 else 2 if self.scale <= 6 else 4
        band_height = max(_MAX_SINGLE_THREAD_PIXELS // (self.width * supersampling**2), 1)
        if band_height >= self.height:
            return self._sample_band(image, supersampling, 0, self.height)
        return np.vstack(
            [
                self._sample_band(image, supersampling, top, min(band_height, self.height - top))
                for top in range(0, self.height, band_height)
            ]
        )

    def _sample_band(
        self, image: Image, supersampling: int, first_row: int, row_count: int
    ) -> Image:
        scale = self.scale / supersampling
        cos, sin = scale * math.cos(self.angle_rad), scale * math.sin(self.angle_rad)
        half_x = (self.width * supersampling - 1) / 2
        half_y = ((self.height - 2 * first_row) * supersampling - 1) / 2
        left = self.x - cos * half_x + sin * half_y
        top = self.y - sin * half_x - cos * half_y
        matrix = np.array((cos, -sin, left, sin, cos, top)).reshape(2, 3)
        size = (self.width * supersampling, row_count * supersampling)
        patch = cv2.warpAffine(image, matrix, size, None, _WARP_FLAGS, cv2.BORDER_REPLICATE)
        if patch.ndim == 3:
            patch = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY)
        while len(patch) > row_count:
            patch = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return patch


def convert_to_uint8(image: Image) -> Image:
    if image.itemsize == 1:
        return image
    # The white level comes from the content, which handles 10, 12 and 16 bits in any alignment.
    # The quantile keeps hot pixels from setting it.
    intensities = np.sort(image[::3, ::3], axis=None)
    quantile = int(intensities[int(_WHITE_QUANTILE * len(intensities))])
    white_level = min(int(image.max()), _WHITE_HEADROOM * quantile)
    return cv2.convertScaleAbs(image, alpha=255 / max(white_level, 255))

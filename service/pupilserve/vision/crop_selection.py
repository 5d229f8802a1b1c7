"""Selects the part of a frame in which the full-frame network searches for the eye."""

from pupilserve.jit import jit_compile
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.pixels import Pixels, get_intensity

MIN_SCALE = 0.42  # more magnification adds no detail, and cuts off the eye around a small pupil
_GRID_SIZE = 32
_BORDER_TOLERANCE = 3  # the intensity variation that compression adds to a flat border
_MIN_CONTENT_CELLS = 3
_MAX_ZOOM_RATIO = 0.7  # a crop is used only if its scale is under this fraction of the current one
_LOCAL_SEMI_MAJOR_PX = 6.0  # at this pupil size, the crop excludes the other eye
_TINY_SEMI_MAJOR_PX = 4.0
_ZOOMED_SEMI_MAJOR_PX = 8.0
_BINOCULAR_ASPECT_RATIO = 1.9


def select_full_frame_crop(pixels: Pixels, width: int, height: int) -> CropTransform:
    """The full frame, without any wide blank borders."""
    full_frame = CropTransform.from_image(pixels, width, height)
    left, top, right, bottom = _find_content_bounds(pixels)
    scale = max((right - left) / width, (bottom - top) / height)
    if scale > _MAX_ZOOM_RATIO * full_frame.scale:
        return full_frame
    return CropTransform((left + right) / 2, (top + bottom) / 2, scale, width, height)


def may_be_binocular(row_count: int, column_count: int) -> bool:
    """Whether the aspect ratio suits two cameras' images, side by side or stacked."""
    return max(row_count, column_count) >= _BINOCULAR_ASPECT_RATIO * min(row_count, column_count)


def select_local_crop(pixels: Pixels, full_frame: CropTransform, pupil: Ellipse) -> CropTransform:
    """The eye around `pupil`. For most cameras this is `full_frame`."""
    row_count, column_count = pixels.shape[:2]
    width, height = full_frame.width, full_frame.height
    scale = max(pupil.semi_major / _LOCAL_SEMI_MAJOR_PX, MIN_SCALE)
    if may_be_binocular(row_count, column_count):
        long_side_scale = column_count / width if column_count > row_count else row_count / height
        return full_frame._replace(x=pupil.x, y=pupil.y, scale=min(scale, long_side_scale / 2))
    if scale > _MAX_ZOOM_RATIO * full_frame.scale:
        return full_frame
    margin_x, margin_y = ((full_frame.scale - scale) * side / 2 for side in (width, height))
    x = min(max(pupil.x, full_frame.x - margin_x), full_frame.x + margin_x)
    y = min(max(pupil.y, full_frame.y - margin_y), full_frame.y + margin_y)
    return full_frame._replace(x=x, y=y, scale=scale)


def select_zoomed_crop(crop: CropTransform, pupil: Ellipse) -> CropTransform | None:
    """A crop of the eye alone, if `pupil` was too small in `crop` to classify."""
    scale = max(pupil.semi_major / _ZOOMED_SEMI_MAJOR_PX, 1.0)
    is_tiny = pupil.semi_major < _TINY_SEMI_MAJOR_PX * crop.scale
    is_magnified = scale < _MAX_ZOOM_RATIO * crop.scale
    return crop._replace(x=pupil.x, y=pupil.y, scale=scale) if is_tiny and is_magnified else None


@jit_compile
def _find_content_bounds(pixels: Pixels) -> tuple[float, float, float, float]:
    """The (left, top, right, bottom) of the grid cells that differ from the top-left pixel."""
    cell_height, cell_width = pixels.shape[0] / _GRID_SIZE, pixels.shape[1] / _GRID_SIZE
    border = get_intensity(pixels, 0, 0)
    left, top, right, bottom = _GRID_SIZE, _GRID_SIZE, 0, 0
    for row in range(_GRID_SIZE):
        for column in range(_GRID_SIZE):
            y, x = int((row + 0.5) * cell_height), int((column + 0.5) * cell_width)
            if abs(get_intensity(pixels, y, x) - border) > _BORDER_TOLERANCE:
                left, right = min(left, column), max(right, column + 1)
                top, bottom = min(top, row), max(bottom, row + 1)
    if min(right - left, bottom - top) < _MIN_CONTENT_CELLS:
        left, top, right, bottom = 0, 0, _GRID_SIZE, _GRID_SIZE
    return left * cell_width, top * cell_height, right * cell_width, bottom * cell_height

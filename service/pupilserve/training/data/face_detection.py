"""The sampler for the face detector: mosaics of faces and backgrounds, with per-cell targets."""

from math import nan

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.errors import InvalidInputError
from pupilserve.inference.metadata import Array
from pupilserve.synthetic.camera import degrade_image
from pupilserve.synthetic.texture import sample_log_uniform
from pupilserve.training.data.face_augmentation import FACE_MASK_PROBABILITY, add_face_mask
from pupilserve.training.data.face_pool import FacePool
from pupilserve.training.data.sources import (
    DataSources,
    Sample,
    choose_item,
    flip_horizontal,
    translate_crop,
)
from pupilserve.training.networks.face_detector import CELL_PX
from pupilserve.vision.crop import CropTransform, Point
from pupilserve.vision.images import Image
from pupilserve.vision.layout import DETECTOR_MAX_FACE_PX, DETECTOR_MIN_FACE_PX

_MOSAIC_PX = 128
_GRID_SIZE = _MOSAIC_PX // CELL_PX
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


class FaceDetectionSampler:
    """Mosaic augmentation with one to four tiles."""

    def __init__(self, sources: DataSources) -> None:
        self._pool = FacePool(sources)
        if not self._pool.faces_with_boxes:
            raise InvalidInputError("the face detector needs faces with a boxes.csv: pass --data")

    def __call__(self, rng: Generator) -> Sample:
        patch = np.empty((_MOSAIC_PX, _MOSAIC_PX), np.uint8)
        heatmap = np.zeros((_GRID_SIZE, _GRID_SIZE))
        faces = np.full((8, _GRID_SIZE, _GRID_SIZE), nan)
        row_slices, column_slices = _split_axis(rng), _split_axis(rng)
        for rows in row_slices:
            for columns in column_slices:
                tile = self._sample_tile(heatmap[rows, columns], faces[:, rows, columns], rng)
                top, left = rows.start * CELL_PX, columns.start * CELL_PX
                patch[top : rows.stop * CELL_PX, left : columns.stop * CELL_PX] = tile
        patch = degrade_image(patch, rng, 1.8, augmentation_strength=0.6)
        return {"input": patch, "heatmap": heatmap, "faces": faces}

    def _sample_tile(self, heatmap: Array, faces: Array, rng: Generator) -> Image:
        """Returns one tile, and writes its targets into the views `heatmap` and `faces`."""
        height, width = (CELL_PX * cell_count for cell_count in heatmap.shape)
        backgrounds = self._pool.backgrounds
        if rng.random() < 0.35:
            return backgrounds.sample_patch(width, height, rng)
        image, label = choose_item(rng, self._pool.faces_with_boxes)
        boxes, pupils = np.array(label.boxes), np.array([label.left, label.right])
        if rng.random() < FACE_MASK_PROBABILITY and np.isfinite(pupils).all():
            image = add_face_mask(image, pupils, rng)
        if rng.random() < 0.5:
            top_right_corners = boxes[:, :2] + boxes[:, 2:] * (1, 0)
            boxes[:, :2] = flip_horizontal(image, top_right_corners)[1]
            image, pupils = flip_horizontal(image, pupils[::-1])
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        main_index = np.nan_to_num(np.linalg.norm(centres - pupils.mean(0), axis=1)).argmin()
        max_face_px = min(1.1 * DETECTOR_MAX_FACE_PX, 1.2 * min(width, height))
        face_px = sample_log_uniform(rng, 0.85 * DETECTOR_MIN_FACE_PX, max_face_px)
        scale = boxes[main_index, 2:].mean() / face_px
        angle_rad = rng.uniform(-0.65, 0.65) if rng.random() < 0.5 else rng.normal(0, 0.1)
        position = rng.uniform(0.2, 0.8, 2) * (width, height)
        crop = CropTransform(0, 0, scale, width, height, angle_rad)
        crop = translate_crop(crop, centres[main_index], *position)
        for index, centre in enumerate(centres):
            eyes = [crop.to_patch(*eye) if index == main_index else (nan, nan) for eye in pupils]
            size = boxes[index, 2:] / scale
            _encode_face(heatmap, faces, np.array(crop.to_patch(*centre)), size, eyes)
        tile = crop.crop_image(image)
        if rng.random() < 0.6:  # otherwise a small image is surrounded by its replicated border
            outline = [crop.to_patch(*corner) for corner in _UNIT_SQUARE * image.shape[::-1]]
            image_mask = cv2.fillConvexPoly(np.zeros_like(tile), np.array(outline, np.int32), 1)
            return cv2.copyTo(tile, image_mask, backgrounds.sample_patch(width, height, rng))
        return tile


def _split_axis(rng: Generator) -> list[slice]:
    """The cell ranges of one or two tiles."""
    if rng.random() < 0.4:
        return [slice(0, _GRID_SIZE)]
    boundary = int(rng.integers(4, _GRID_SIZE - 3))
    return [slice(0, boundary), slice(boundary, _GRID_SIZE)]


def _encode_face(
    heatmap: Array, faces: Array, centre: Array, size: Array, eyes: list[Point]
) -> None:
    """Writes one face into `heatmap` and `faces`, in the encoding of `FaceDetectorNet`."""
    rows, columns = np.indices(heatmap.shape)
    dx = (centre[0] + 0.5) / CELL_PX - 0.5 - columns
    dy = (centre[1] + 0.5) / CELL_PX - 0.5 - rows
    distances = np.hypot(dx, dy)
    gaussian = np.exp(-0.5 * (distances / max(0.55, 0.11 * size[0] / CELL_PX)) ** 2)
    if size.mean() < 0.8 * DETECTOR_MIN_FACE_PX or distances.min() > 0.75:
        heatmap[gaussian > 0.05] = nan  # the loss ignores a face that is too small or truncated
        return
    gaussian /= gaussian.max()
    np.maximum(heatmap, gaussian, out=heatmap)
    is_positive = gaussian > 0.3
    faces[0][is_positive], faces[1][is_positive] = dx[is_positive], dy[is_positive]
    log_size, eye_offsets = np.log(size / (4 * CELL_PX)), (np.array(eyes) - centre) * 4 / size[0]
    faces[2:, is_positive] = np.array([*log_size, *eye_offsets.flat])[:, None]

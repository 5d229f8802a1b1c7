"""Directories of images and TIFF stacks. Neither has timestamps.

Pillow reads the stacks because it includes the LZW and JPEG codecs, which tifffile does not.
"""

import math
import re
import stat
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.frames import Frame, FrameSource, create_error_frame
from pupilserve.vision.images import Image, read_image, validate_image, validate_image_size

TIFF_SUFFIXES = {".tif", ".tiff"}
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp", *TIFF_SUFFIXES}
_DESCRIPTION_TAG = 270
_STRIP_OFFSETS_TAG = 273

# Pillow warns about corruption that the rejected rows report anyway.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


def list_image_names(directory: Path) -> list[str]:
    return [path.name for path in directory.iterdir() if _is_image_file(path)]


def open_image_directory(directory: Path) -> FrameSource:
    if not (names := _sort_naturally(list_image_names(directory))):
        raise InvalidInputError(f"{directory} has no images or videos")
    page_counts = [_count_pages(directory / name) for name in names]
    frames = (
        frame._replace(file_name=name)
        for name, page_count in zip(names, page_counts, strict=True)
        for frame in _read_frames(directory / name, page_count)
    )
    return FrameSource(frames, None, sum(page_counts), has_file_names=True)


def open_tiff_stack(path: Path) -> FrameSource:
    if (page_count := _count_pages(path)) == 1:
        read_image(path)  # raises with the reason if the file is not an image
    return FrameSource(_read_frames(path, page_count), None, page_count)


def _is_image_file(path: Path) -> bool:
    if path.suffix.lower() not in _IMAGE_SUFFIXES or path.name.startswith("."):
        return False
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except OSError:
        return True  # it becomes a rejected frame; skipping it would shift all later timestamps


def _sort_naturally(names: list[str]) -> list[str]:
    """Natural sort order: 2 before 10, a time of 1.25 before 1.5, and cam1.2 before cam1.10."""
    tokens = {name: re.split(r"(\d+(?:\.\d+)?)", Path(name).stem.lower()) for name in names}
    # A token with a trailing zero, such as 1.10, is a pair of integers. A decimal fraction has a
    # trailing zero only if all are padded to one width, and then both readings give the same order.
    pair_indices = {
        index
        for name_tokens in tokens.values()
        for index, token in enumerate(name_tokens)
        if re.fullmatch(r"\d+\.\d+0", token)
    }

    def parse_numbers(index: int, token: str) -> list[Decimal]:
        return [Decimal(part) for part in (token.split(".") if index in pair_indices else [token])]

    def get_sort_key(name: str) -> list[object]:
        return [parse_numbers(i, token) if i % 2 else token for i, token in enumerate(tokens[name])]

    return sorted(sorted(names), key=get_sort_key)


def _count_pages(path: Path) -> int:
    """For a truncated stack, the count includes the first missing page."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return 1
    page_index = 0
    try:
        with PIL.Image.open(path, formats=["TIFF"]) as stack:
            if declared_count := _get_imagej_page_count(stack):
                return declared_count
            for page_index in count(1):
                stack.seek(page_index)
    except EOFError:
        return page_index
    except Exception:  # Pillow's parsers raise many exception types on a corrupt header
        pass
    return page_index + 1


def _get_imagej_page_count(stack: PIL.Image.Image) -> int | None:
    """For a stack over 4 GB, ImageJ indexes only the first page and stores the rest after it."""
    match = re.match(r"ImageJ=.*\nimages=(\d+)", str(stack.getexif().get(_DESCRIPTION_TAG)))
    return int(match[1]) if match and not getattr(stack, "is_animated", False) else None


def _read_frames(path: Path, page_count: int) -> Iterator[Frame]:
    if page_count == 1:
        try:
            yield Frame(read_image(path), math.nan)
        except InvalidInputError as error:
            yield create_error_frame(str(error))
        return
    with PIL.Image.open(path, formats=["TIFF"]) as stack:
        is_contiguous = bool(_get_imagej_page_count(stack))
        for page_index in range(page_count):
            try:
                yield Frame(_read_page(path, stack, page_index, is_contiguous), math.nan)
            except Exception as error:  # Pillow raises many exception types on corrupt data
                is_descriptive = isinstance(error, InvalidInputError)
                reason = error if is_descriptive else "the page is damaged or missing"
                yield create_error_frame(f"{path}, page {page_index + 1}: {reason}")


def _read_page(path: Path, stack: PIL.Image.Image, page_index: int, is_contiguous: bool) -> Image:
    stack.seek(0 if is_contiguous else page_index)
    validate_image_size(*stack.size)
    image = np.asarray(stack.convert("RGB") if stack.mode in ("P", "CMYK", "YCbCr") else stack)
    if is_contiguous:
        offset = int(np.min(stack.getexif()[_STRIP_OFFSETS_TAG])) + page_index * image.nbytes
        image = np.fromfile(path, image.dtype, image.size, offset=offset).reshape(image.shape)
    image = validate_image(image)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)

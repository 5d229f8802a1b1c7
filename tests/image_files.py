"""One image, encoded in every supported file format, colour mode, bit depth and orientation."""

import io

import numpy as np
import PIL.Image

from tests.support import encode_image

_ORIENTATION_TAG = 0x0112
# The transform from the upright image to the stored pixels, for each EXIF orientation.
_TRANSPOSES_BY_ORIENTATION = {
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_90,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_270,
}
_MODES_BY_FORMAT = {
    "PNG": ("L", "LA", "RGB", "RGBA", "P"),
    "JPEG": ("L", "RGB", "CMYK"),
    "BMP": ("L", "RGB", "RGBA", "P"),
    "TIFF": ("L", "LA", "RGB", "RGBA", "P"),
    "PPM": ("L", "RGB"),
    "WEBP": ("RGB", "RGBA"),
}


def encode_with_pillow(image, file_format, mode="L", orientation=1, **options):
    pillow_image, exif, file = PIL.Image.fromarray(image), PIL.Image.Exif(), io.BytesIO()
    if mode == "P":  # a shuffled palette, so that the indices differ from the intensities
        palette = np.random.default_rng(0).permutation(256)
        pillow_image = PIL.Image.fromarray(np.argsort(palette).astype(np.uint8)[image])
        pillow_image.putpalette(palette.repeat(3).tolist())
    if orientation > 1:
        pillow_image = pillow_image.transpose(_TRANSPOSES_BY_ORIENTATION[orientation])
    exif[_ORIENTATION_TAG] = orientation
    if file_format in ("JPEG", "WEBP"):
        options["quality"] = 95
    pillow_image.convert(mode).save(file, file_format, exif=exif, **options)
    return file.getvalue()


def convert_bit_depth(image, bit_depth):
    """An 8-bit `image` as uint16, scaled to `bit_depth` significant bits."""
    return (image.astype(np.uint32) * (2**bit_depth - 1) // 255).astype(np.uint16)


def create_image_files(image):
    """The encodings of a 320x240 greyscale `image`, by description."""
    files = {
        f"{file_format} {mode}": encode_with_pillow(image, file_format, mode)
        for file_format, modes in _MODES_BY_FORMAT.items()
        for mode in modes
    }
    files["progressive"] = encode_with_pillow(image, "JPEG", progressive=True)
    files["LZW"] = encode_with_pillow(image, "TIFF", compression="tiff_lzw")
    for file_format in ("JPEG", "PNG", "TIFF", "WEBP"):
        for orientation in range(1, 9):
            encoded = encode_with_pillow(image, file_format, orientation=orientation)
            files[f"{file_format} orientation {orientation}"] = encoded
    for bit_depth in (8, 10, 12, 16):
        grey = convert_bit_depth(image, bit_depth)
        for suffix in (".png", ".tif", ".pgm"):
            files[f"{bit_depth} bits {suffix}"] = encode_image(grey, suffix)
        for suffix in (".png", ".tif"):
            files[f"{bit_depth} bits colour {suffix}"] = encode_image(np.dstack([grey] * 3), suffix)
    big_endian_samples = convert_bit_depth(image, 10).astype(">u2").tobytes()
    files["PGM maxval 1023"] = b"P5 320 240 1023\n" + big_endian_samples
    return files

"""The compact encoding of the numeric tables in the report. spool.js decodes it."""

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np

LOSSLESS_BITS = 53
"""The significand bits of a float64."""
_CHUNK_ROW_COUNT = 1024


def encode_table(rows: Iterable[Sequence[float | None]], bits: Sequence[int]) -> Iterator[str]:
    """Yields chunks of rows, with each column rounded to its number of significant `bits`.

    A chunk is the Base64 of the zlib of little-endian float64s, ordered by column, then byte, then
    row. None is encoded as NaN.
    """
    for chunk in batched(rows, _CHUNK_ROW_COUNT):
        significands, exponents = np.frexp(np.array(chunk, float))
        rounded = np.ldexp(np.round(np.ldexp(significands, bits)), exponents - bits)
        # Byte shuffling: corresponding bytes compress well together, and zeroed ones take no space.
        byte_planes = rounded.astype("<f8").view(np.uint8).T
        yield base64.b64encode(zlib.compress(byte_planes.tobytes(), 3)).decode()

"""Field types of the gaze stage's state, with the bounds that a checkpoint must satisfy."""

import base64
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator

from pupilserve.calibration import MAX_MAGNITUDE

Table = NDArray[np.float64]
NonNegative = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE)]

# Base64 of little-endian doubles is exact, and half the size of decimal text.
TABLE_SERIALISER = PlainSerializer(
    lambda table: base64.b64encode(table.astype("<f8").tobytes()).decode()
)
_MAX_CHARACTERS_PER_VALUE = 11


def create_table_validator(column_count: int, max_rows: int) -> PlainValidator:
    """Decodes and validates the output of `TABLE_SERIALISER`."""

    def decode_table(text: Any) -> Table:
        max_length = _MAX_CHARACTERS_PER_VALUE * column_count * max_rows + 4
        if not isinstance(text, str) or len(text) > max_length:
            raise ValueError(f"expected a base64 string of at most {max_rows} rows")
        table = np.frombuffer(base64.b64decode(text), "<f8").reshape(-1, column_count).astype(float)
        if len(table) > max_rows or not (abs(table) <= MAX_MAGNITUDE).all():
            raise ValueError(f"expected at most {max_rows} rows within ±{MAX_MAGNITUDE:g}")
        return table

    return PlainValidator(decode_table)

"""Bounded number types for checkpoint fields. A checkpoint is untrusted input."""

from typing import Annotated

from pydantic import Field

Seconds = Annotated[float, Field(allow_inf_nan=False)]
Duration = Annotated[float, Field(ge=0, le=1e6)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
Intensity = Annotated[float, Field(ge=-1e6, le=1e6)]
Position = tuple[Coordinate, Coordinate]

"""Code that needs a network yields a request and is sent the output, so it runs on any engine."""

from collections.abc import Awaitable, Callable, Generator
from typing import TypeVar

from pupilserve.inference.metadata import Array

_Return = TypeVar("_Return")

InferenceGenerator = Generator[tuple[str, Array], Array, _Return]
"""Yields (model name, batch), is sent the model's output, and returns its type argument."""


def run_inference[T](
    generator: InferenceGenerator[T], run_model: Callable[[str, Array], Array]
) -> T:
    try:
        request = next(generator)
        while True:
            request = generator.send(run_model(*request))
    except StopIteration as stop:
        result: T = stop.value
        return result


async def run_inference_async[T](
    generator: InferenceGenerator[T], run_model: Callable[[str, Array], Awaitable[Array]]
) -> T:
    try:
        request = next(generator)
        while True:
            request = generator.send(await run_model(*request))
    except StopIteration as stop:
        result: T = stop.value
        return result

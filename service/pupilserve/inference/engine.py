"""The asynchronous engine interface that the gateway uses."""

from typing import Protocol

from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.metadata import Array
from pupilserve.inference.repository import ModelRepository


class Engine(Protocol):
    repository: ModelRepository
    is_remote: bool

    async def run_model(self, name: str, batch: Array) -> Array: ...

    def run_model_blocking(self, name: str, batch: Array) -> Array:
        """For worker threads."""

    async def get_readiness_errors(self) -> list[str]:
        """The reasons why the engine cannot serve now. Empty if it is ready."""

    async def close(self) -> None: ...


class LocalEngine:
    """The embedded engine on the event loop: an inference costs about one thread switch."""

    is_remote = False

    def __init__(self, repository: ModelRepository) -> None:
        self.repository, self._embedded = repository, EmbeddedEngine(repository)
        self._embedded.load_models(repository.models)  # a ready gateway must not block on loading

    async def run_model(self, name: str, batch: Array) -> Array:
        return self._embedded.run_model(name, batch)

    def run_model_blocking(self, name: str, batch: Array) -> Array:
        return self._embedded.run_model(name, batch)

    async def get_readiness_errors(self) -> list[str]:
        return []

    async def close(self) -> None:
        """ONNX Runtime sessions need no closing."""

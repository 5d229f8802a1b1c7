"""API key authentication."""

import hashlib
import hmac
from pathlib import Path

from pupilserve.errors import InvalidInputError, UnauthenticatedError
from pupilserve.gateway.settings import Settings
from pupilserve.protocol.keys import parse_api_keys


class Authenticator:
    """With no keys configured, it accepts every request."""

    def __init__(self, settings: Settings) -> None:
        key_lists = [settings.api_key.get_secret_value()] if settings.api_key is not None else []
        self._digests = _load_digests(key_lists, settings.api_key_file)
        self._metrics_digests = self._digests + _load_digests([], settings.metrics_key_file)
        if self._metrics_digests and not self._digests:
            raise InvalidInputError("--metrics-key-file requires --api-key or --api-key-file")

    @property
    def key_count(self) -> int:
        return len(self._digests)

    def verify_key(self, key: str, for_metrics: bool = False) -> None:
        # Constant time: the digests have equal lengths, and `sum` does not short-circuit.
        provided = _compute_digest(key)
        digests = self._metrics_digests if for_metrics else self._digests
        if digests and not sum(hmac.compare_digest(provided, digest) for digest in digests):
            prefix = "the API key is invalid: " if key else ""
            raise UnauthenticatedError(
                f"{prefix}send a valid API key as 'Authorization: Bearer KEY'"
            )

    def verify_header(self, authorization: str, for_metrics: bool = False) -> None:
        scheme, _, key = authorization.partition(" ")
        self.verify_key(key.strip() if scheme.lower() == "bearer" else "", for_metrics)


def _load_digests(key_lists: list[str], key_file: Path | None) -> list[bytes]:
    if key_file:
        key_lists = [*key_lists, key_file.read_text("utf-8-sig", "replace")]
    keys = parse_api_keys("\n".join(key_lists))
    if key_lists and not keys:
        raise InvalidInputError("the API key list is empty, or has only comments")
    return [_compute_digest(key) for key in keys]


def _compute_digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()

"""Validates the Host and Origin headers, against DNS rebinding.

Any web page can resolve its own host name to 127.0.0.1, and then read a gateway that has no key.
"""

from collections.abc import Collection
from urllib.parse import urlsplit

from pupilserve.errors import PupilserveError
from pupilserve.protocol.addresses import is_loopback


class ForbiddenError(PupilserveError):
    """A request's Host or Origin header is not allowed."""

    kind = "forbidden"


def validate_host_headers(
    host: str | None, origin: str | None, allowed_hosts: Collection[str]
) -> None:
    """A request with neither header passes: browsers always send Host, so it is not from a page."""
    for header, url in (("Host", host and f"//{host}"), ("Origin", origin)):
        if url is not None and not _is_allowed_url(url, allowed_hosts):
            raise ForbiddenError(
                f"the {header} header is not allowed: use localhost,"
                " or add the host name to --allowed-hosts"
            )


def _is_allowed_url(url: str, allowed_hosts: Collection[str]) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    hostname = parts.hostname or ""
    return "@" not in parts.netloc and (is_loopback(hostname) or hostname in allowed_hosts)

"""Names that mean this machine."""

from ipaddress import ip_address


def is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return f".{name.lower()}".endswith(".localhost")

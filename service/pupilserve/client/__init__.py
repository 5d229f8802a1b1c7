"""The gateway's client. It does not import an inference engine."""

from pupilserve.client.client import Client

__all__ = ["Client"]

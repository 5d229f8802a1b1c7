"""The gateway's settings. Each is a flag of `serve` and a PUPILSERVE_* environment variable."""

from pathlib import Path

from pydantic import Field, FilePath, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY
from pupilserve.vision.images import MAX_PIXELS


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PUPILSERVE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    host: str = Field("127.0.0.1", description="The address that both listeners bind.")
    http_port: int = Field(8080, ge=0, le=65535, description="For REST, metrics and the page.")
    grpc_port: int = Field(50051, ge=0, le=65535, description="For gRPC. 0 selects a free port.")
    address_file: Path | None = Field(None, description="Write both bound addresses here, as JSON.")
    triton: str | None = Field(None, description="Run inference on the Triton at this HOST:PORT.")
    triton_timeout_s: float = Field(2, gt=0, description="The timeout of each call to Triton.")
    models: Path = Field(
        BUNDLED_MODEL_DIRECTORY,
        description="The model repository. With --triton, the same one that Triton serves.",
    )

    api_key: SecretStr | None = Field(None, description="Comma-separated API keys.")
    api_key_file: FilePath | None = Field(None, description="A file with one API key per line.")
    metrics_key_file: FilePath | None = Field(None, description="A file of keys for /metrics only.")
    allowed_hosts: str = Field("", description="Host names to accept, besides loopback names.")
    no_auth: bool = Field(False, description="Allow a non-loopback --host with no API key.")
    tls_cert: FilePath | None = Field(None, description="A PEM certificate chain for both ports.")
    tls_key: FilePath | None = Field(None, description="The certificate's PEM private key.")

    max_image_bytes: int = Field(
        50_000_000, gt=0, lt=2**30, description="The maximum size of a request body or a frame."
    )
    max_pixels: int = Field(
        MAX_PIXELS, gt=0, le=MAX_PIXELS, description="The maximum pixel count of an image."
    )
    max_sessions: int = Field(256, gt=0, description="The maximum number of open streams.")
    max_requests: int = Field(
        64, gt=0, description="The maximum number of concurrent single-image requests."
    )
    max_request_bytes: int = Field(
        200_000_000, gt=0, description="The maximum total size of those requests."
    )
    live_queue_frames: int = Field(
        2, gt=0, description="How many of its newest pending frames a live stream never drops."
    )
    idle_timeout_s: float = Field(
        60, gt=0, description="The timeout of an idle stream, and of a single-image request."
    )
    grace_period_s: float = Field(10, gt=0, description="The maximum time from SIGTERM to exit.")

"""Prometheus metrics. Every label has a small, fixed set of values."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from pupilserve.errors import ERRORS_BY_KIND
from pupilserve.gateway.hosts import ForbiddenError
from pupilserve.results import Source

TransportLabel = Literal["grpc_stream", "grpc_unary", "http", "websocket"]

_BUCKETS_S = (
    *(50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3),
    *(25e-3, 50e-3, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0),
)


class LatencyHistogram:
    """One series, with no locks: prometheus_client's `Histogram` costs a third of a frame."""

    __slots__ = ("bucket_counts", "sum_s")

    def __init__(self) -> None:
        self.bucket_counts, self.sum_s = [0] * (len(_BUCKETS_S) + 1), 0.0

    def record_duration(self, duration_s: float) -> None:
        self.bucket_counts[bisect_left(_BUCKETS_S, duration_s)] += 1
        self.sum_s += duration_s


class Metrics(Collector):
    """Every series exists from the start, so that rates and alerts include its first event."""

    def __init__(self, model_names: Sequence[str]) -> None:
        stages = ("decode", "queue", *model_names, "total")
        self.latency = {
            transport: {stage: LatencyHistogram() for stage in stages}
            for transport in get_args(TransportLabel)
        }
        self.frame_counts = dict.fromkeys(get_args(Source), 0)
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        errors = Counter(
            "pupilserve_errors", "Failed calls and rejected frames.", ["kind"], registry=registry
        )
        self.errors = {kind: errors.labels(kind) for kind in (*ERRORS_BY_KIND, ForbiddenError.kind)}
        resumed_streams = Counter(
            "pupilserve_resumed_streams",
            "Streams that resumed an earlier one, from a checkpoint or with their state lost.",
            ["state"],
            registry=registry,
        )
        self.resumed_streams = {
            state: resumed_streams.labels(state) for state in ("checkpoint", "lost")
        }
        self.open_sessions = Gauge("pupilserve_open_sessions", "Open streams.", registry=registry)
        self.max_sessions = Gauge(
            "pupilserve_max_sessions", "The limit on open streams.", registry=registry
        )
        self.ready = Gauge("pupilserve_ready", "1 while /readyz succeeds.", registry=registry)

    def collect(self) -> Iterator[Metric]:
        latency = HistogramMetricFamily(
            "pupilserve_latency_seconds",
            "Latency of one image, by transport and stage.",
            labels=["transport", "stage"],
        )
        upper_bounds = [*map(str, _BUCKETS_S), "+Inf"]
        for transport, histograms in self.latency.items():
            for stage, histogram in histograms.items():
                buckets = list(zip(upper_bounds, accumulate(histogram.bucket_counts), strict=True))
                latency.add_metric([transport, stage], buckets, histogram.sum_s)
        frames = CounterMetricFamily(
            "pupilserve_frames", "Streamed frames, by the result's source.", labels=["source"]
        )
        for source, count in self.frame_counts.items():
            frames.add_metric([source], count)
        yield from (latency, frames)

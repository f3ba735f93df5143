"""Prometheus metrics. Those of the jobs are kept in Redis, so every API process gives the same."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from redis import RedisError

from egm_worker.store import Overview
from egm_worker.store.connection import FIT_SECONDS

_REQUEST_SECONDS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 65)


class Metrics(Collector):
    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.request_seconds = Histogram(
            "egm_request_seconds",
            "This API process's requests, with any wait that they asked for.",
            ["method", "route", "status"],
            buckets=_REQUEST_SECONDS,
            registry=self.registry,
        )

    def collect(self) -> Iterator[Metric]:
        try:
            now = self._overview.snapshot()
        except RedisError:
            now = None
        yield GaugeMetricFamily("egm_redis_up", "Whether Redis answered.", now is not None)
        if now is None:
            return
        depth = GaugeMetricFamily(
            "egm_queue_depth", "Jobs, or chunks of batches, that are waiting.", labels=["lane"]
        )
        age = GaugeMetricFamily(
            "egm_queue_age_seconds", "How long the first in line has waited.", labels=["lane"]
        )
        for lane, (count, seconds) in now.waiting.items():
            depth.add_metric([lane], count)
            age.add_metric([lane], seconds)
        ended = CounterMetricFamily(
            "egm_jobs", "Jobs and batch members that have ended.", labels=["outcome"]
        )
        for outcome in ("succeeded", "failed", "canceled"):
            ended.add_metric([outcome], now.counters.get(outcome, 0))
        bounds = [*map(str, FIT_SECONDS), "+Inf"]
        buckets = list(
            zip(
                bounds,
                accumulate(now.counters.get(f"seconds {bound}", 0) for bound in bounds),
                strict=True,
            )
        )
        yield from (depth, age, ended)
        yield HistogramMetricFamily(
            "egm_fit_seconds",
            "The workers' time on each fit.",
            buckets,
            now.counters.get("seconds", 0),
        )
        gauges = {
            "egm_members_waiting": (
                "Batch members and replicates that have not ended.",
                now.members_waiting,
            ),
            "egm_jobs_running": ("Jobs and chunks that a worker holds.", now.running),
            "egm_workers": (
                "Live worker nodes.",
                sum(bool(worker.processes) for worker in now.workers),
            ),
            "egm_worker_processes": (
                "Their processes.",
                sum(worker.processes for worker in now.workers),
            ),
            "egm_webhooks_pending": ("Webhooks that have not been delivered.", now.deliveries),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(name, text, value)

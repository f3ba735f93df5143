"""Prometheus metrics. Those of the jobs are kept in Redis, so every API process gives the same."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Histogram, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from egm_worker.store.connection import FIT_SECONDS
from egm_worker.store.overview import IDLE, LANES, OUTCOMES, Health, Snapshot, Use

_REQUEST_SECONDS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 65)
_SHARED = " Every API process gives the same, so take their max."


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Metrics:
    def __init__(self) -> None:
        self.request_seconds = Histogram(
            "egm_request_seconds",
            "This API process's requests, with any wait that they asked for.",
            ["method", "route", "status"],
            buckets=_REQUEST_SECONDS,
            registry=None,
        )

    def text(
        self, state: tuple[Health, Snapshot] | None, keys: Iterable[str], *, totals: bool
    ) -> bytes:
        """With the figures of these keys, and perhaps those of the whole service."""
        families: list[Metric] = [
            GaugeMetricFamily("egm_redis_up", "Whether Redis answered.", state is not None)
        ]
        if state:
            health, now = state
            families += _of_health(health)
            families += _of_keys({key: now.tenants.get(key, IDLE) for key in keys})
            families += _totals(health, now) if totals else ()
        families += self.request_seconds.collect() if totals else ()
        return generate_latest(_Collected(families))


def _gauges(figures: Mapping[str, tuple[str, float]]) -> Iterator[Metric]:
    for name, (text, value) in figures.items():
        yield GaugeMetricFamily(name, text + _SHARED, value)


def _of_health(health: Health) -> Iterator[Metric]:
    processes = sum(worker.processes for worker in health.workers)
    return _gauges(
        {
            "egm_store_full": ("Whether new work is being turned away.", health.is_full),
            "egm_workers": ("Live worker nodes.", len(health.nodes)),
            "egm_worker_processes": ("Their processes.", processes),
        }
    )


def _totals(health: Health, now: Snapshot) -> Iterator[Metric]:
    uses = [IDLE, *now.tenants.values()]
    depth = GaugeMetricFamily(
        "egm_queue_depth", f"Jobs, or chunks of batches, in line.{_SHARED}", labels=["lane"]
    )
    age = GaugeMetricFamily(
        "egm_queue_age_seconds", f"How long the first in line has waited.{_SHARED}", labels=["lane"]
    )
    for lane in LANES:
        depth.add_metric([lane], sum(use.waiting[lane][0] for use in uses))
        age.add_metric([lane], max(use.waiting[lane][1] for use in uses))
    ended = CounterMetricFamily(
        "egm_jobs", f"Jobs and batch members that have ended.{_SHARED}", labels=["outcome"]
    )
    for outcome in OUTCOMES:
        ended.add_metric([outcome], now.counters.get(outcome, 0))
    bounds = [*map(str, FIT_SECONDS), "+Inf"]
    counts = accumulate(now.counters.get(f"seconds {bound}", 0) for bound in bounds)
    yield from (depth, age, ended)
    yield HistogramMetricFamily(
        "egm_fit_seconds",
        f"The workers' time on each fit.{_SHARED}",
        list(zip(bounds, counts, strict=True)),
        now.counters.get("seconds", 0),
    )
    members = sum(use.members for use in uses)
    running = sum(use.running for use in uses)
    yield from _gauges(
        {
            "egm_members_waiting": ("Batch members and replicates that have not ended.", members),
            "egm_jobs_running": ("Jobs and chunks that a worker holds.", running),
            "egm_webhooks_pending": ("Webhooks that have not been delivered.", now.deliveries),
            "egm_store_bytes": ("The memory that Redis uses.", health.used),
            "egm_store_reserved_bytes": ("What is promised to results.", health.reserved),
            "egm_store_limit_bytes": ("The limit on their sum, or 0.", health.limit),
        }
    )


def _of_keys(uses: Mapping[str, Use]) -> Iterator[Metric]:
    if not uses:
        return
    figures: dict[str, tuple[str, Callable[[Use], float]]] = {
        "jobs_waiting": ("Its jobs in line.", lambda use: use.jobs),
        "members_waiting": ("Its members and replicates to come.", lambda use: use.members),
        "jobs_running": ("The processes that it holds.", lambda use: use.running),
        "store_bytes": ("What it stores or is promised.", lambda use: use.stored + use.reserved),
        "worker_seconds_total": ("The workers' time on it.", lambda use: use.seconds),
    }
    for name, (text, figure) in figures.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"egm_key_{name}", text + _SHARED, labels=["key"])
        for key, use in uses.items():
            family.add_metric([key], figure(use))
        yield family
    ended = CounterMetricFamily(
        "egm_key_jobs", f"Its jobs and members that have ended.{_SHARED}", labels=["key", "outcome"]
    )
    for key, use in uses.items():
        for outcome, count in use.ended.items():
            ended.add_metric([key, outcome], count)
    yield ended

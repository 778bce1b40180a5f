"""The station's status as Prometheus metrics."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from speckleqc.records import unix_s
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.web.watch import Watch, trouble

BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._latency = Histogram(
            "speckleqc_inspection_seconds",
            "From a trigger to its stored result",
            buckets=BUCKETS_S,
            registry=self._registry,
        )

    def on_result(self, result: Result) -> None:
        if not any(reason.code == "interrupted" for reason in result.reasons):  # that would time the outage
            self._latency.observe(max(time.time() - unix_s(result.time), 0))

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from _of_status(self._watch.fresh_status())
        if latest := self._watch.line.latest:
            yield from _of_result(latest.result)


def _of_status(status: StationStatus) -> Iterator[Metric]:
    names = {"station": status.station, "source": status.source, "recipe": status.recipe.name}
    yield InfoMetricFamily("speckleqc", "The station", names | {"version": status.versions["speckleqc"]})
    yield GaugeMetricFamily("speckleqc_ready", "1 while the station can inspect", int(not trouble(status)))
    results = CounterMetricFamily("speckleqc_results", "Results since the start", labels=["verdict"])
    events = CounterMetricFamily("speckleqc_events", "The other counters of status", labels=["event"])
    for name, count in status.counters.items():
        if name in ("pass", "fail", "invalid"):
            results.add_metric([name.upper()], count)
        else:
            events.add_metric([name], count)
    alarms = GaugeMetricFamily("speckleqc_alarm", "1 for each active alarm", labels=["code"])
    for alarm in status.alarms:
        alarms.add_metric([alarm.code], 1)
    backlog = GaugeMetricFamily("speckleqc_backlog", "Results that wait for the broker", labels=["format"])
    for channel, count in status.backlog.items():
        backlog.add_metric([channel], count)
    yield from (results, events, alarms, backlog)


def _of_result(result: Result) -> Iterator[Metric]:
    """A figure that was not measured is left out."""
    field, grade = result.displacement, result.roughness
    figures = {
        "result_timestamp_seconds": ("time", unix_s(result.time)),
        "displacement_px": ("longest vector", field.max_px if field else None),
        "strain_ratio": ("largest principal strain", field.max_strain if field else None),
        "valid_cells_ratio": ("share of cells with a vector", field.valid_share if field else None),
        "ra_um": ("roughness Ra", grade.ra_um if grade else None),
    }
    for name, (meaning, value) in figures.items():
        if value is not None:
            yield GaugeMetricFamily(f"speckleqc_last_{name}", f"The last part's {meaning}", value)
    for key in ("value", "limit", "min_limit", "sigma"):
        meaning = f"The {key} of each of the last part's figures"
        family = GaugeMetricFamily(f"speckleqc_figure_{key}", meaning, labels=["name", "unit"])
        for figure in result.figures:
            if (number := getattr(figure, key)) is not None:
                family.add_metric([figure.name, figure.unit], number)
        yield family

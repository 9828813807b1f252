"""Prometheus's view of this process. Each tenant's series are kept apart from every other's."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NOBODY = ""
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


def _counter(name: str, about: str, *labels: str) -> Counter:
    return Counter(f"fumehood_{name}", about, labels, registry=None)


class Series:
    def __init__(self) -> None:
        self.requests = _counter("requests", "Requests answered.", "method", "route", "status")
        self.latency = Histogram(
            "fumehood_request_seconds",
            "Time until an answer began.",
            ["route"],
            buckets=_SECONDS,
            registry=None,
        )
        self.refusals = _counter("refusals", "Requests and model calls that a quota refused.", "rule")
        self.model_calls = _counter("model_calls", "Model calls, by how their tokens were known.", "usage")
        self.tokens = _counter("model_tokens", "Tokens of model calls.", "kind")
        self.cost = _counter("model_cost_dollars", "Cost of model calls.")
        self.compute = _counter("compute_seconds", "Wall time of sandboxes.")


class Metrics:
    def __init__(self) -> None:
        self._series: dict[str, Series] = {}

    def of(self, tenant: str) -> Series:
        return self._series.get(tenant) or self._series.setdefault(tenant, Series())

    def text(self, only: str | None, live: Mapping[str, int], waiting: Mapping[str, int] | None) -> bytes:
        """One tenant's, or with None the whole server's. `waiting` is unknown while the database is down."""
        names = list(self._series) if only is None else [only]
        families = [*self._merged(names), _gauge("sandboxes", "Live sandboxes.", names, live)]
        if waiting is not None:
            families.append(_gauge("approvals_waiting", "Questions that await an approver.", names, waiting))
        if only is None:
            families += ProcessCollector(registry=None).collect()
        return generate_latest(_Collected(families))

    def _merged(self, tenants: Iterable[str]) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for tenant in tenants:
            for part in (part for each in vars(self.of(tenant)).values() for part in each.collect()):
                family = merged.setdefault(part.name, Metric(part.name, part.documentation, part.type))
                for sample in part.samples:
                    if not sample.name.endswith("_created"):
                        family.add_sample(sample.name, {"tenant": tenant, **sample.labels}, sample.value)
        return merged.values()


def _gauge(name: str, about: str, tenants: Iterable[str], counts: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"fumehood_{name}", about, labels=["tenant"])
    for tenant in filter(None, tenants):
        family.add_metric([tenant], counts.get(tenant, 0))
    return family


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return iter(self._families)

"""Every placement's traffic, hit rate, revenue and health over calendar time."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, override

import numpy as np
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.charts import Figure, Series
from armlane.charts.figure import Tick
from armlane.common.array_types import FloatArray
from armlane.common.clock import convert_to_datetime
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.reporting.schemas import Report
from armlane.reporting.traffic_history import TrafficHistory
from armlane.stats.numerics import safe_divide

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
TICK_FRACTIONS = (0.1, 0.5, 0.9)
"""Of the time axis. A label at its very end would be cut off."""

type Period = Literal["hour", "day", "week", "month"]

SECONDS_BY_PERIOD: dict[Period, int] = {
    "hour": HOUR_SECONDS,
    "day": DAY_SECONDS,
    "week": 7 * DAY_SECONDS,
    "month": 30 * DAY_SECONDS,
}

router = create_page_router()


@dataclass(frozen=True, kw_only=True)
class TimeFigure(Figure):
    """Its x values are Unix times."""

    x_label: str = "Time (UTC)"

    @property
    @override
    def x_ticks(self) -> list[Tick]:
        start = self.x_values[0]
        seconds = self.x_values[-1] - start
        time_format = _choose_time_format(seconds)
        times = [start + fraction * seconds for fraction in TICK_FRACTIONS]
        return [
            Tick(coordinate=self._scale_x(time), label=f"{convert_to_datetime(time):{time_format}}")
            for time in times
        ]


class PlacementOverview(NamedTuple):
    report: Report
    history: TrafficHistory
    figures: list[Figure]


@router.get("")
async def show_overview(
    page: PageDependency, services: ServiceDependency, period: Period = "week"
) -> Response:
    overviews = []
    for report in await services.admin.build_reports(list(page.epoch.plans)):
        history = await services.activity.get_traffic_history(
            report.placement, SECONDS_BY_PERIOD[period]
        )
        figures = _create_figures(history) if history.impression_counts.any() else []
        overviews.append(PlacementOverview(report=report, history=history, figures=figures))
    return page.render(
        "overview.html", overviews=overviews, period=period, periods=list(SECONDS_BY_PERIOD)
    )


def _create_figures(history: TrafficHistory) -> list[Figure]:
    is_brief = history.edges[-1] - history.edges[0] < HOUR_SECONDS
    unit, unit_seconds = ("minute", 60) if is_brief else ("hour", HOUR_SECONDS)
    durations = np.diff(history.edges) / unit_seconds

    def create_figure(title: str, line: FloatArray, *, is_percentage: bool = False) -> Figure:
        return TimeFigure(
            title=title,
            x_values=history.edges[1:].tolist(),
            series=[Series(name=title, colour_index=0, line=line)],
            is_percentage=is_percentage,
        )

    hit_rates = safe_divide(history.hit_counts, history.impression_counts)
    fallback_rates = safe_divide(history.fallback_counts, history.impression_counts)
    figures = [
        create_figure(f"Lists per {unit}", history.impression_counts / durations),
        create_figure("Hit rate", hit_rates, is_percentage=True),
    ]
    if history.revenues.any():
        figures.append(create_figure(f"Revenue per {unit}", history.revenues / durations))
    return [*figures, create_figure("Fallback rate", fallback_rates, is_percentage=True)]


def _choose_time_format(seconds: float) -> str:
    if seconds < HOUR_SECONDS / 6:
        return "%H:%M:%S"
    if seconds <= DAY_SECONDS:
        return "%H:%M"
    return "%a %H:%M" if seconds < 4 * DAY_SECONDS else "%d %b"

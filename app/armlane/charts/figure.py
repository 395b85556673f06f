"""Maps data values to the SVG coordinates that figure.html draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from armlane.charts.series import Series
from armlane.charts.ticks import choose_tick_values
from armlane.common.array_types import FloatArray


class Tick(NamedTuple):
    coordinate: float
    label: str


@dataclass(frozen=True, kw_only=True)
class Figure:
    title: str
    x_values: Sequence[float]
    """In ascending order."""
    series: Sequence[Series]
    x_label: str = "Epoch"
    is_percentage: bool = True
    has_zero_baseline: bool = True
    is_categorical: bool = False
    """Whether the x values are spaced evenly and each has its own label."""

    # The edges of the plot area within the view box of figure.html.
    LEFT: ClassVar = 46
    RIGHT: ClassVar = 408
    TOP: ClassVar = 10
    BOTTOM: ClassVar = 200

    @property
    def x_ticks(self) -> list[Tick]:
        first_x = self.x_values[0]
        last_x = self.x_values[-1]
        values = self.x_values
        if not self.is_categorical:
            values = choose_tick_values(first_x, last_x, min_step=1)
        return [
            Tick(coordinate=self._scale_x(value), label=f"{value:g}")
            for value in values
            if first_x <= value <= last_x
        ]

    @property
    def y_ticks(self) -> list[Tick]:
        coordinates = self._scale_y(np.array(self._y_tick_values)).tolist()
        return [
            Tick(coordinate=coordinate, label=self._format_y_label(value))
            for coordinate, value in zip(coordinates, self._y_tick_values, strict=True)
        ]

    def format_line_points(self, values: FloatArray) -> str:
        """Return the `points` attribute of a polyline through `values`."""
        return " ".join(self._format_points(values))

    def format_band_points(self, lower: FloatArray, upper: FloatArray) -> str:
        """Return the `points` attribute of the polygon between `lower` and `upper`."""
        return " ".join(self._format_points(lower) + self._format_points(upper)[::-1])

    def _format_points(self, values: FloatArray) -> list[str]:
        x_coordinates = self._x_coordinates
        y_coordinates = self._scale_y(values)
        if len(self.x_values) == 1:
            # A single x value has no width, so it is drawn across the whole plot area.
            x_coordinates = np.array([self.LEFT, self.RIGHT], float)
            y_coordinates = y_coordinates.repeat(2)
        points = [
            f"{x:.1f},{y:.1f}"
            for x, y in zip(x_coordinates, y_coordinates, strict=True)
            if not np.isnan(y)
        ]
        # SVG draws nothing for one point, but draws the round caps of a zero-length segment.
        return points * 2 if len(points) == 1 else points

    def _format_y_label(self, value: float) -> str:
        return f"{100 * value:.12g}%" if self.is_percentage else f"{value:,.12g}"

    def _scale_x(self, value: float) -> float:
        return float(np.interp(value, self.x_values, self._x_coordinates))

    def _scale_y(self, values: FloatArray) -> FloatArray:
        value_range = [self._y_tick_values[0], self._y_tick_values[-1]]
        return np.interp(values, value_range, [self.BOTTOM, self.TOP])

    @cached_property
    def _x_coordinates(self) -> FloatArray:
        if self.is_categorical:
            offsets = np.arange(len(self.x_values))
        else:
            offsets = np.array(self.x_values) - self.x_values[0]
        fractions = offsets / (offsets[-1] or 1)
        return np.array(self.LEFT + (self.RIGHT - self.LEFT) * fractions)

    @cached_property
    def _y_tick_values(self) -> list[float]:
        values = [
            value
            for series in self.series
            for array in series.arrays
            for value in array[~np.isnan(array)].tolist()
        ]
        if self.has_zero_baseline or not values:
            values.append(0)
        return choose_tick_values(min(values), max(values))

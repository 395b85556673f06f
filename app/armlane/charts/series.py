"""The data of a chart."""

from collections.abc import Sequence
from dataclasses import dataclass

from armlane.common.array_types import FloatArray


@dataclass(frozen=True, kw_only=True)
class Series:
    """A line, a band between `lower` and `upper`, or both.

    Each array has one value for each x value of the figure. NaN values are not drawn.
    """

    name: str
    colour_index: int
    line: FloatArray | None = None
    lower: FloatArray | None = None
    upper: FloatArray | None = None

    @property
    def arrays(self) -> list[FloatArray]:
        return [array for array in (self.line, self.lower, self.upper) if array is not None]


def stack_series(
    names: Sequence[str], values: FloatArray, colour_indices: Sequence[int]
) -> list[Series]:
    """Return the bands of a stacked area chart. `values` has shape (x values, names)."""
    upper = values.cumsum(axis=1)
    lower = upper - values
    return [
        Series(name=name, colour_index=colour_index, lower=lower[:, index], upper=upper[:, index])
        for index, (name, colour_index) in enumerate(zip(names, colour_indices, strict=True))
    ]

"""The relative difference between two arms."""

from armlane.common.frozen_model import FrozenModel


class Lift(FrozenModel):
    """Relative to the control, with its confidence interval: 0.2 is 20% more.

    `estimate` and `high` are null while the data do not bound them.
    """

    estimate: float | None
    low: float
    high: float | None

    def __str__(self) -> str:
        if self.high is None:
            interval = f"{self.low:+.1%} or more"
        else:
            interval = f"{self.low:+.1%} to {self.high:+.1%}"
        if self.estimate is None:
            return interval
        return f"{self.estimate:+.1%} ({interval})"

"""The results of a backtest, as figures with confidence intervals and as an HTML page."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from armlane.charts import STYLE_SHEET, Figure, Series, create_template_environment
from armlane.data.id_index import IdIndex
from armlane.lab.backtest import EPOCH_COUNT, LIST_LENGTH, QueryResult

NORMAL_QUANTILE = 1.96
"""For 95% intervals."""

_POSITION_GAINS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


class HitRate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def from_results(cls, results: Sequence[QueryResult]) -> Self:
        """One user's queries resemble each other, so the standard error is clustered by user."""
        is_hit = np.array([bool(result.hit_positions) for result in results], float)
        users = IdIndex().encode([result.user_id for result in results])
        value = float(is_hit.mean())
        error = float(np.linalg.norm(np.bincount(users, is_hit - value))) / len(results)
        radius = NORMAL_QUANTILE * error
        return cls(value, low=max(0.0, value - radius), high=min(1.0, value + radius))


class BacktestSummary(NamedTuple):
    """One recommender's figures. The field names are the keys of the `--json` output."""

    hit_rate: float
    hit_rate_low: float
    hit_rate_high: float
    ndcg: float
    queries: int
    hit_rate_by_epoch: dict[int, float]
    """Epochs without a query are absent."""
    hit_rate_by_length: list[float]
    """Had the lists been cut to 1, 2, ... items."""

    @classmethod
    def from_results(cls, results: Sequence[QueryResult]) -> Self:
        hit_rate = HitRate.from_results(results)
        results_by_epoch = defaultdict(list)
        for result in results:
            results_by_epoch[result.epoch].append(bool(result.hit_positions))
        first_hits = [result.hit_positions[0] for result in results if result.hit_positions]
        first_hit_counts = np.bincount(np.array(first_hits, int), minlength=LIST_LENGTH)
        return cls(
            hit_rate=hit_rate.value,
            hit_rate_low=hit_rate.low,
            hit_rate_high=hit_rate.high,
            ndcg=float(np.mean([_compute_ndcg(result) for result in results])),
            queries=len(results),
            hit_rate_by_epoch={key: float(np.mean(hits)) for key, hits in results_by_epoch.items()},
            hit_rate_by_length=(first_hit_counts.cumsum() / len(results)).tolist(),
        )


def summarise_results(results: Iterable[QueryResult]) -> dict[str, BacktestSummary]:
    """Return each recommender's summary, the highest hit rate first."""
    results_by_name = defaultdict(list)
    for result in results:
        results_by_name[result.recommender].append(result)
    summaries = {name: BacktestSummary.from_results(each) for name, each in results_by_name.items()}
    return dict(sorted(summaries.items(), key=lambda entry: -entry[1].hit_rate))


def render_report(summaries: Mapping[str, BacktestSummary], log_name: str) -> str:
    epochs = range(1, EPOCH_COUNT + 1)
    by_epoch = []
    by_length = []
    for index, (name, summary) in enumerate(summaries.items()):
        epoch_rates = np.array([summary.hit_rate_by_epoch.get(epoch, np.nan) for epoch in epochs])
        by_epoch.append(Series(name=name, colour_index=index, line=epoch_rates))
        length_rates = np.array(summary.hit_rate_by_length)
        by_length.append(Series(name=name, colour_index=index, line=length_rates))
    lengths = range(1, LIST_LENGTH + 1)
    figures = [
        Figure(title="Hit rate by epoch", x_values=epochs, series=by_epoch),
        Figure(
            title="Hit rate by list length", x_values=lengths, series=by_length, x_label="Items"
        ),
    ]
    template = create_template_environment("armlane.lab").get_template("backtest.html")
    return template.render(
        log_name=log_name, summaries=summaries, figures=figures, style_sheet=STYLE_SHEET
    )


def _compute_ndcg(result: QueryResult) -> float:
    ideal_gain = _POSITION_GAINS[: result.target_count].sum()
    return float(_POSITION_GAINS[result.hit_positions].sum() / ideal_gain)

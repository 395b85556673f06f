"""The results of a study, as one HTML page and one CSV table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np

from armlane.charts import STYLE_SHEET, Figure, Series, create_template_environment, stack_series
from armlane.common.array_types import FloatArray
from armlane.lab.runner import EpochResult
from armlane.lab.study import (
    BANDIT_CASE_GROUPS,
    FIXED_CASE_GROUPS,
    SINGLE_ARM_GROUP,
    Study,
    Sweep,
    Trial,
)
from armlane.lab.user_simulator import StartCondition

CSV_COLUMNS = ("start", "group", "name", "seed", "epoch", "hits", "recall", "regret")
CSV_DECIMALS = 6


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """The runs of one trial. Arrays have shape (seeds, epochs) unless stated otherwise."""

    trial: Trial
    runs: Sequence[Sequence[EpochResult]]

    @cached_property
    def recall(self) -> FloatArray:
        return np.array([[epoch.recall for epoch in run] for run in self.runs])

    @cached_property
    def cumulative_hits(self) -> FloatArray:
        hits = np.array([[epoch.hits for epoch in run] for run in self.runs], float)
        return hits.cumsum(axis=1)

    @property
    def final_recall(self) -> FloatArray:
        """Shape (seeds,)."""
        return self.recall[:, -1]

    @property
    def mean_final_recall(self) -> float:
        return float(self.final_recall.mean())

    def compute_regret(self, baseline: TrialResult) -> FloatArray:
        return baseline.cumulative_hits - self.cumulative_hits


@dataclass(frozen=True, kw_only=True)
class ReportSection:
    """The table and figures of one start condition."""

    start: StartCondition
    ranked_results: list[TrialResult]
    best_single_arm: TrialResult
    recall_figures: list[Figure]
    regret_figures: list[Figure]
    traffic_figures: list[Figure]


class StudyReport:
    def __init__(self, study: Study, runs: Sequence[Sequence[EpochResult]]) -> None:
        """`runs` is the output of `study.run_trials`, in its order."""
        self._study = study
        self._arm_names = study.arm_names
        self._epochs = range(1, study.epoch_count + 1)
        runs_by_trial = batched(runs, study.seed_count, strict=True)
        self._results = [
            TrialResult(trial=trial, runs=trial_runs)
            for trial, trial_runs in zip(study.list_trials(), runs_by_trial, strict=True)
        ]

    def render_html(self, dataset_name: str) -> str:
        """Return a self-contained page."""
        template = create_template_environment("armlane.lab").get_template("study.html")
        return template.render(
            dataset_name=dataset_name,
            study=self._study,
            style_sheet=STYLE_SHEET,
            sections=[self._build_section(start) for start in self._study.starts],
            sweep_figures=[self._plot_sweep(sweep) for sweep in self._study.sweeps],
        )

    def generate_csv_rows(self) -> Iterator[list[object]]:
        """Yield a header, then a row for each trial, seed and epoch."""
        yield [*CSV_COLUMNS, *(f"share_{arm}" for arm in self._arm_names)]
        for result in self._results:
            yield from self._generate_trial_rows(result)

    def _generate_trial_rows(self, result: TrialResult) -> Iterator[list[object]]:
        trial = result.trial
        regret = result.compute_regret(self._find_best_single_arm(trial.start))
        for seed, run in enumerate(result.runs):
            for epoch_index, epoch in enumerate(run):
                yield [
                    str(trial.start),
                    trial.group,
                    trial.name,
                    seed,
                    epoch_index + 1,
                    epoch.hits,
                    round(epoch.recall, CSV_DECIMALS),
                    int(regret[seed, epoch_index]),
                    *(round(epoch.shares.get(arm, 0), CSV_DECIMALS) for arm in self._arm_names),
                ]

    def _select_results(self, start: StartCondition, *groups: str) -> list[TrialResult]:
        return [
            result
            for result in self._results
            if result.trial.start == start and result.trial.group in groups
        ]

    def _find_best_single_arm(self, start: StartCondition) -> TrialResult:
        results = self._select_results(start, SINGLE_ARM_GROUP)
        return max(results, key=lambda result: result.mean_final_recall)

    def _build_section(self, start: StartCondition) -> ReportSection:
        best_single_arm = self._find_best_single_arm(start)
        single_arm_results = self._select_results(start, SINGLE_ARM_GROUP)
        case_panels = {"Cases 1 and 2": self._select_results(start, *FIXED_CASE_GROUPS.values())}
        for group in BANDIT_CASE_GROUPS.values():
            case_panels[group] = self._select_results(start, group)
        case_results = [result for results in case_panels.values() for result in results]
        all_panels = {SINGLE_ARM_GROUP: single_arm_results} | case_panels
        return ReportSection(
            start=start,
            ranked_results=sorted(
                single_arm_results + case_results, key=lambda result: -result.mean_final_recall
            ),
            best_single_arm=best_single_arm,
            recall_figures=[
                self._plot_recall(title, results) for title, results in all_panels.items()
            ],
            regret_figures=[
                self._plot_regret(title, results, best_single_arm)
                for title, results in case_panels.items()
            ],
            traffic_figures=[self._plot_traffic(result) for result in case_results],
        )

    def _plot_recall(self, title: str, results: Sequence[TrialResult]) -> Figure:
        series = _summarise_seeds({result.trial.name: result.recall for result in results})
        return Figure(title=title, x_values=self._epochs, series=series)

    def _plot_regret(
        self, title: str, results: Sequence[TrialResult], baseline: TrialResult
    ) -> Figure:
        series = _summarise_seeds(
            {result.trial.name: result.compute_regret(baseline) for result in results}
        )
        return Figure(title=title, x_values=self._epochs, series=series, is_percentage=False)

    def _plot_traffic(self, result: TrialResult) -> Figure:
        arm_names = list(result.runs[0][0].shares)
        shares = np.array([[list(epoch.shares.values()) for epoch in run] for run in result.runs])
        colour_indices = [self._arm_names.index(arm) for arm in arm_names]
        series = stack_series(arm_names, shares.mean(axis=0), colour_indices)
        return Figure(title=result.trial.name, x_values=self._epochs, series=series)

    def _plot_sweep(self, sweep: Sweep) -> Figure:
        results = self._select_results(self._study.starts[0], sweep.setting)
        final_recall = np.column_stack([result.final_recall for result in results])
        return Figure(
            title=f"{sweep.setting.removeprefix('bandits.')}, case {sweep.case}",
            x_values=sweep.values,
            series=_summarise_seeds({sweep.setting: final_recall}),
            x_label=sweep.symbol,
            has_zero_baseline=False,
            is_categorical=True,
        )


def _summarise_seeds(values_by_name: Mapping[str, FloatArray]) -> list[Series]:
    """Return the mean and range over seeds of each array, whose shape is (seeds, x values)."""
    return [
        Series(
            name=name,
            colour_index=index,
            line=values.mean(axis=0),
            lower=values.min(axis=0),
            upper=values.max(axis=0),
        )
        for index, (name, values) in enumerate(values_by_name.items())
    ]

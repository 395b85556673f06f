"""The counts of one metric as arrays, which the bandits and the sequential tests read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from armlane.common.array_types import FloatArray, IntArray
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import HIT_METRIC, RewardMetric
from armlane.stats.numerics import safe_divide


@dataclass(frozen=True, kw_only=True)
class ArmStatistics:
    """Arrays of shape (epochs, arms), oldest epoch first. Epochs without traffic are omitted.

    Bandits read the trials. Sequential tests read the users, who are the unit of randomisation.
    """

    epochs: IntArray
    """The epoch number of each row, shape (epochs,)."""
    shares: FloatArray
    trial_counts: FloatArray
    """Impressions if the metric is counted per impression, otherwise users."""
    trial_rewards: FloatArray
    """The total reward of the trials: hits, if they are impressions."""
    user_counts: FloatArray
    reward_sums: FloatArray
    """The sum of the users' rewards, each in [0, 1]."""
    reward_sum_squares: FloatArray
    block_lengths: Mapping[int, int] = field(default_factory=dict)
    """By first epoch, the number of epochs in each row that sums more than one."""
    metric: RewardMetric = HIT_METRIC

    @classmethod
    def from_counts(
        cls, counts: Iterable[ArmCounts], arms: Sequence[str], metric: RewardMetric = HIT_METRIC
    ) -> ArmStatistics:
        """Return one column for each of `arms`, pooled over segments."""
        return SegmentStatistics.from_counts(counts, arms, metric).pool_segments()

    @property
    def arm_count(self) -> int:
        return int(self.trial_counts.shape[1])

    def select_since(self, first_epoch: int) -> ArmStatistics:
        start = self.epochs.searchsorted(first_epoch)
        return self.map_arrays(self.epochs[start:], lambda array: array[start:])

    def select_before(self, end_epoch: int) -> ArmStatistics:
        end = self.epochs.searchsorted(end_epoch)
        return self.map_arrays(self.epochs[:end], lambda array: array[:end])

    def map_arrays(
        self, epochs: IntArray, transform: Callable[[FloatArray], FloatArray]
    ) -> ArmStatistics:
        """Apply `transform` to every (epochs, arms) array. `epochs` labels the resulting rows."""
        return ArmStatistics(
            epochs=epochs,
            shares=transform(self.shares),
            trial_counts=transform(self.trial_counts),
            trial_rewards=transform(self.trial_rewards),
            user_counts=transform(self.user_counts),
            reward_sums=transform(self.reward_sums),
            reward_sum_squares=transform(self.reward_sum_squares),
            block_lengths=self.block_lengths,
            metric=self.metric,
        )

    def get_discount_weights(self, discount: float) -> FloatArray:
        """Return a weight for each row, such that an epoch has `discount` times the next one's.

        A row that sums several epochs has the weight of its middle epoch.
        """
        lengths = np.array([self.block_lengths.get(epoch, 1) for epoch in self.epochs.tolist()])
        ages = lengths.sum() - lengths.cumsum() + (lengths - 1) / 2
        return np.asarray(discount**ages)

    def sum_discounted(self, array: FloatArray, discount: float) -> FloatArray:
        """Sum an (epochs, arms) array over epochs, with the weights of `get_discount_weights`."""
        return self.get_discount_weights(discount) @ array

    def get_mean_rewards(self, discount: float = 1.0) -> FloatArray:
        """Return each arm's reward per trial, shape (arms,); NaN for an arm without trials."""
        rewards = self.sum_discounted(self.trial_rewards, discount)
        trial_counts = self.sum_discounted(self.trial_counts, discount)
        return safe_divide(rewards, trial_counts)


@dataclass(frozen=True, kw_only=True)
class SegmentStatistics:
    """Statistics stratified by epoch and segment. The shares are constant within a stratum."""

    strata: ArmStatistics
    """One row for each stratum, ordered by epoch and then by segment."""
    segment_indices: IntArray
    """The index in `segment_names` of each stratum's segment, shape (strata,)."""
    segment_names: list[str]
    """Sorted. The first is always the empty name, of traffic that is not segmented."""

    @classmethod
    def from_counts(
        cls, counts: Iterable[ArmCounts], arms: Sequence[str], metric: RewardMetric = HIT_METRIC
    ) -> Self:
        rows = [row for row in counts if row.arm in arms]
        observations = [_Observation.from_counts(row, metric) for row in rows]
        keys = [(row.epoch, row.segment) for row in rows]
        keys_with_traffic = {
            key
            for key, observation in zip(keys, observations, strict=True)
            if observation.trial_count or observation.user_count
        }
        stratum_indices = {key: index for index, key in enumerate(sorted(keys_with_traffic))}

        table = np.zeros((len(_Observation._fields), len(stratum_indices), len(arms)))
        for key, row, observation in zip(keys, rows, observations, strict=True):
            if key in stratum_indices:
                table[:, stratum_indices[key], arms.index(row.arm)] = observation
        arrays = dict(zip(_Observation._fields, table, strict=True))
        strata = ArmStatistics(
            epochs=np.array([epoch for epoch, _ in stratum_indices], np.int64),
            shares=arrays["share"],
            trial_counts=arrays["trial_count"],
            trial_rewards=arrays["trial_reward"],
            user_counts=arrays["user_count"],
            reward_sums=arrays["reward_sum"],
            reward_sum_squares=arrays["reward_sum_squares"],
            block_lengths={row.epoch: row.epoch_count for row in rows if row.epoch_count > 1},
            metric=metric,
        )

        segments = [segment for _, segment in stratum_indices]
        names, indices = np.unique(["", *segments], return_inverse=True)
        return cls(strata=strata, segment_indices=indices[1:], segment_names=names.tolist())

    def pool_segments(self) -> ArmStatistics:
        """Return one row for each epoch, as if every arm had had one share in all segments.

        A stratum in which an arm had more than its minimum share of the epoch is weighted down
        to that minimum. Otherwise the arm would be judged mostly on the segments that suit it.
        """
        strata = self.strata
        epochs, epoch_starts, epoch_indices = np.unique(
            strata.epochs, return_index=True, return_inverse=True
        )
        if len(epochs) == len(strata.epochs):
            return strata

        def sum_by_epoch(array: FloatArray) -> FloatArray:
            return np.add.reduceat(array, epoch_starts)

        minimum_shares = np.minimum.reduceat(strata.shares, epoch_starts)
        weights = safe_divide(minimum_shares[epoch_indices], strata.shares, default=0)
        mean_rewards = safe_divide(
            sum_by_epoch(weights * strata.trial_rewards),
            sum_by_epoch(weights * strata.trial_counts),
            default=0,
        )
        trial_counts = sum_by_epoch(strata.trial_counts)
        traffic = strata.trial_counts.sum(axis=1, keepdims=True).clip(min=1)
        return ArmStatistics(
            epochs=epochs,
            shares=sum_by_epoch(traffic * strata.shares) / sum_by_epoch(traffic),
            trial_counts=trial_counts,
            trial_rewards=trial_counts * mean_rewards,
            user_counts=sum_by_epoch(weights * strata.user_counts),
            reward_sums=sum_by_epoch(weights * strata.reward_sums),
            reward_sum_squares=sum_by_epoch(weights**2 * strata.reward_sum_squares),
            block_lengths=strata.block_lengths,
            metric=strata.metric,
        )

    def select_segment(self, segment: str) -> ArmStatistics:
        """Return a row for every epoch of any segment, so that all are discounted alike."""
        epochs, epoch_indices = np.unique(self.strata.epochs, return_inverse=True)
        is_selected = self.segment_indices == self.segment_names.index(segment)

        def scatter_to_epochs(array: FloatArray) -> FloatArray:
            by_epoch = np.zeros((len(epochs), self.strata.arm_count))
            by_epoch[epoch_indices[is_selected]] = array[is_selected]
            return by_epoch

        return self.strata.map_arrays(epochs, scatter_to_epochs)

    def rank_segments(self, discount: float) -> list[str]:
        """Return the segment names in descending order of discounted traffic."""
        ages = self.strata.epochs.max(initial=0) - self.strata.epochs
        stratum_traffic = discount**ages * self.strata.trial_counts.sum(axis=1)
        traffic = np.bincount(self.segment_indices, stratum_traffic, len(self.segment_names))
        return [self.segment_names[index] for index in np.argsort(-traffic, kind="stable")]


class _Observation(NamedTuple):
    """One element of each array of `ArmStatistics`."""

    share: float
    trial_count: float
    trial_reward: float
    user_count: float
    reward_sum: float
    reward_sum_squares: float

    @classmethod
    def from_counts(cls, row: ArmCounts, metric: RewardMetric) -> Self:
        users = row.get_metric(metric.name)
        is_per_impression = metric.is_counted_per_impression
        return cls(
            share=row.share,
            trial_count=row.impression_count if is_per_impression else users.count,
            trial_reward=row.hit_count if is_per_impression else users.sum,
            user_count=users.count,
            reward_sum=users.sum,
            reward_sum_squares=users.sum_squares,
        )

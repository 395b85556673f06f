"""Item embeddings from sessions: the aim of item2vec, by ALS, which converges much sooner."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.base import Model
from armlane.arms.mf import MatrixFactorisation, MfModel
from armlane.common.csr import CsrMatrix
from armlane.data.interactions import InteractionMatrix
from armlane.data.training_data import TrainingData

USER_KEY_STRIDE = 1 << 40
"""Exceeds every time in minutes, so that one integer key sorts by user and then by time."""


class SessionMf(MatrixFactorisation):
    """The items that are hit in the same sessions as the user's own hits."""

    factors: int = Field(24, ge=1, le=512)
    regularisation: float = Field(5.0, gt=0)
    session_minutes: int = Field(30, ge=0)
    """A longer gap starts a new session. A user's hits without timestamps are one session."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> MfModel:
        model = self._factorise(self._group_by_session(data.interactions), previous, rng)
        # Sessions are renumbered at each fit, so their factors cannot serve as a warm start.
        return replace(model, user_factors=model.user_factors[:0].copy())

    def _group_by_session(self, interactions: InteractionMatrix) -> CsrMatrix:
        """Return the hits, with one row for each session that has at least two."""
        hits = interactions.get_positive_matrix(is_graded=self.graded)
        user_keys = np.repeat(np.arange(hits.row_count) * USER_KEY_STRIDE, np.diff(hits.indptr))
        minutes = interactions.entries.timestamps[interactions.is_positive] / 60
        sort_keys = user_keys + minutes.astype(np.int64)
        order = np.argsort(sort_keys, kind="stable")

        gaps = np.diff(sort_keys[order], prepend=-USER_KEY_STRIDE // 2)
        is_session_start = gaps > self.session_minutes
        is_session_end = np.append(is_session_start, True)[1:]
        is_kept = ~(is_session_start & is_session_end)

        kept_entries = order[is_kept]
        session_starts = np.flatnonzero(is_session_start[is_kept])
        return CsrMatrix(
            indptr=np.append(session_starts, len(kept_entries)).astype(np.int32),
            indices=hits.indices[kept_entries],
            data=hits.data[kept_entries],
            column_count=hits.column_count,
        )

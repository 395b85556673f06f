import numpy as np

from armlane.charts import stack_series


def test_each_stacked_band_starts_where_previous_one_ends():
    shares = np.array([[0.25, 0.75], [0.5, 0.5]])
    bottom, top = stack_series(["mf", "ease"], shares, colour_indices=[3, 1])
    assert bottom.lower.tolist() == [0, 0]
    assert bottom.upper.tolist() == top.lower.tolist() == [0.25, 0.5]
    assert top.upper.tolist() == [1, 1]

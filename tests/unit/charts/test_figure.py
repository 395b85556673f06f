import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armlane.charts import Figure, Series

value_lists = st.lists(st.floats(-1e7, 1e7) | st.just(np.nan), min_size=1, max_size=30)


def make_figure(values, **options):
    options.setdefault("x_values", range(3, 3 + len(values)))
    series = Series(name="hits", colour_index=0, line=np.array(values, float))
    return Figure(title="Hits", series=[series], **options)


def get_line_points(figure):
    points = figure.format_line_points(figure.series[0].line).split()
    return [tuple(map(float, point.split(","))) for point in points]


@given(value_lists, st.booleans())
def test_points_lie_inside_plot_area(values, has_zero_baseline):
    for x, y in get_line_points(make_figure(values, has_zero_baseline=has_zero_baseline)):
        assert Figure.LEFT <= x <= Figure.RIGHT
        assert Figure.TOP <= y <= Figure.BOTTOM


@given(value_lists, st.booleans())
def test_larger_values_are_drawn_higher(values, has_zero_baseline):
    points = get_line_points(make_figure(values, has_zero_baseline=has_zero_baseline))
    drawn_values = [value for value in values if not np.isnan(value)]
    y_coordinates = [points[index][1] for index in np.argsort(drawn_values)]
    assert y_coordinates == sorted(y_coordinates, reverse=True)


@given(value_lists, st.booleans())
def test_y_axis_has_two_to_seven_distinct_labels(values, has_zero_baseline):
    figure = make_figure(values, has_zero_baseline=has_zero_baseline)
    labels = [tick.label for tick in figure.y_ticks]
    assert 2 <= len(labels) <= 7
    assert len(set(labels)) == len(labels)


def test_fractions_are_labelled_as_percentages():
    labels = [tick.label for tick in make_figure([0.05, 0.38]).y_ticks]
    assert labels == ["0%", "10%", "20%", "30%", "40%"]


def test_single_x_value_spans_plot_area():
    assert [x for x, _ in get_line_points(make_figure([0.5]))] == [Figure.LEFT, Figure.RIGHT]


def test_isolated_point_is_drawn_as_zero_length_segment():
    first, second = get_line_points(make_figure([np.nan, 0.5, np.nan]))
    assert first == second


def test_categorical_x_values_are_evenly_spaced():
    figure = make_figure([1, 2, 3], x_values=[0.01, 0.1, 5], is_categorical=True)
    centre = (Figure.LEFT + Figure.RIGHT) / 2
    assert figure.x_ticks == [(Figure.LEFT, "0.01"), (centre, "0.1"), (Figure.RIGHT, "5")]


def test_band_runs_forwards_along_lower_edge_and_back_along_upper_edge():
    points = make_figure([0, 1]).format_band_points(lower=np.zeros(2), upper=np.ones(2))
    assert points == "46.0,200.0 408.0,200.0 408.0,10.0 46.0,10.0"

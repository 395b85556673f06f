import numpy as np

from armlane.charts import Figure, Series, create_template_environment


def render_figure(series):
    template = create_template_environment("armlane.lab").get_template("figure.html")
    return template.module.render_figure(Figure(title="Hits", x_values=[1, 2], series=[series]))


def test_series_name_is_escaped():
    html = render_figure(Series(name="<script>", colour_index=0, line=np.ones(2)))
    assert "<title>&lt;script&gt;</title>" in html


def test_colours_repeat_beyond_palette():
    assert '<g class="c1">' in render_figure(Series(name="mf", colour_index=9, line=np.ones(2)))

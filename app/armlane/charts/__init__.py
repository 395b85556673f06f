"""Inline SVG charts, styled by CSS class only, so that they need no script and follow the theme."""

from armlane.charts.figure import Figure
from armlane.charts.series import Series, stack_series
from armlane.charts.templating import STYLE_SHEET, create_template_environment

__all__ = ["STYLE_SHEET", "Figure", "Series", "create_template_environment", "stack_series"]

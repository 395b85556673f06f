"""What every HTML page shares: escaping, the figure macro and the style sheet."""

from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

STYLE_SHEET = (files("armlane.charts") / "style.css").read_text("utf-8")


def create_template_environment(package: str) -> Environment:
    """Return an environment that loads figure.html and the `templates` directory of `package`."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("armlane.charts", "")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

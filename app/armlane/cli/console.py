"""Terminal output. Results go to standard output; progress and notes go to standard error."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

SHARE_BAR_WIDTH = 24

_ARM_COLOURS = ("cyan", "magenta", "yellow", "green", "blue", "red")
_ARM_SYMBOLS = "█▒░▓▚"
"""They distinguish the arms where colour is unavailable."""

stdout_console = Console(highlight=False, markup=False)
stderr_console = Console(highlight=False, markup=False, stderr=True)


def print_result(message: str) -> None:
    """Print without inserting line breaks, which would split paths and URLs."""
    stdout_console.print(message, soft_wrap=True)


def print_note(message: str) -> None:
    """Like `print_result`, on standard error."""
    stderr_console.print(message, soft_wrap=True)


def create_progress_bar() -> Progress:
    return Progress(console=stderr_console, transient=True, disable=not stderr_console.is_terminal)


def get_console_above_progress_bar(console: Console) -> Console:
    """On a terminal, only the progress bar's own console can print above the bar."""
    return stderr_console if console.is_terminal and stderr_console.is_terminal else console


def create_table(headings: Sequence[str], rows: Mapping[str, Sequence[str]]) -> Table:
    """Return a table whose first column holds the keys of `rows`, and the others numbers."""
    table = Table(box=None, pad_edge=False)
    table.add_column(headings[0], no_wrap=True)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    for label, cells in rows.items():
        table.add_row(label, *cells)
    return table


def create_share_legend(arm_names: Sequence[str]) -> Text:
    entries = [_style_arm(index, suffix=f" {name}") for index, name in enumerate(arm_names)]
    return Text("  ").join(entries)


def create_share_bar(shares: Mapping[str, float]) -> Text:
    """Return a stacked bar of `shares`, followed by their percentages."""
    bar = Text()
    cumulative_share = 0.0
    for index, share in enumerate(shares.values()):
        # Rounding the cumulative share keeps the total width constant.
        cumulative_share += share
        width = round(SHARE_BAR_WIDTH * cumulative_share) - len(bar)
        bar.append(_style_arm(index, width=width))
    for share in shares.values():
        bar.append(f" {share:4.0%}")
    return bar


def _style_arm(index: int, *, width: int = 1, suffix: str = "") -> Text:
    symbol = _ARM_SYMBOLS[index % len(_ARM_SYMBOLS)]
    colour = _ARM_COLOURS[index % len(_ARM_COLOURS)]
    return Text(symbol * width + suffix, style=colour)

from armlane.cli.console import create_share_bar, create_share_legend


def test_share_bar_is_proportional_to_the_shares():
    bar = create_share_bar({"mf": 0.75, "ease": 0.0, "random": 0.25})

    assert bar.plain == "█" * 18 + "░" * 6 + "  75%   0%  25%"


def test_share_bar_keeps_its_width_despite_rounding():
    bar = create_share_bar(dict.fromkeys("abcde", 0.2))

    assert len(bar.plain.split()[0]) == 24


def test_legend_uses_the_symbols_of_the_bar():
    assert create_share_legend(["mf", "ease", "random"]).plain == "█ mf  ▒ ease  ░ random"

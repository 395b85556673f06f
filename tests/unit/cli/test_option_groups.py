from dataclasses import dataclass

from typer import Typer
from typer.testing import CliRunner

from armlane.cli.option_groups import expand_option_groups


@dataclass
class Address:
    host: str = "localhost"
    port: int = 80


def test_command_receives_the_options_of_a_group_as_one_instance():
    app = Typer()
    calls = []

    @app.command()
    @expand_option_groups
    def record_call(address: Address, name: str, retries: int = 0):
        calls.append((address, name, retries))

    CliRunner().invoke(app, ["shop", "--port", "8080", "--retries", "2"], catch_exceptions=False)

    assert calls == [(Address(host="localhost", port=8080), "shop", 2)]

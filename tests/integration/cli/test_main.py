import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

HEAVY_PACKAGES = {"fastapi", "numba", "numpy", "polars", "pyarrow", "redis", "scipy", "sqlalchemy"}


def run_armlane(*arguments, python_options=()):
    command = [sys.executable, *python_options, "-m", "armlane", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_help_imports_no_heavy_package():
    result = run_armlane("--help", python_options=["-X", "importtime"])

    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported_modules
    assert imported_modules.isdisjoint(HEAVY_PACKAGES)


def test_version_is_printed():
    assert run_armlane("--version").stdout == f"{version('armlane')}\n"


def test_invalid_input_exits_with_status_2_and_one_line():
    result = run_armlane("import", "absent.csv")

    assert result.returncode == 2
    assert result.stderr.splitlines()[1:] == ["error: There is no file at absent.csv"]


def test_operating_system_error_exits_with_status_1_and_no_traceback():
    Path("items.csv").write_text("sku,title\n,No id\na,Lamp\n")

    result = run_armlane("import", "items.csv", "--dry-run", "--rejects", ".")

    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert "Traceback" not in result.stderr

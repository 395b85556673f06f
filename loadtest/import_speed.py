"""Times `armlane import` and `armlane export` on generated ratings, and feedback during an import.

python -m loadtest.import_speed --size 10M [--program OTHER_RELEASE/bin/armlane]
python -m loadtest.import_speed --size 1M --feedback [--database-url postgresql://...]
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtest.generated import ROW_COUNTS, write_ratings
from tests.harness.installation import ARMLANE_PROGRAM, Installation

FEEDBACK_INTERVAL_SECONDS = 0.02
START_TIMEOUT_SECONDS = 300


def measure_command(program: Path, *arguments: str | Path) -> None:
    started_at = time.monotonic()
    # GNU time, because a child of this process would inherit its peak memory.
    result = subprocess.run(
        ["time", "--format", "%U %S %M", program, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    user_seconds, system_seconds, peak_kibibytes = map(float, result.stderr.split()[-3:])
    print(
        f"{arguments[0]}: {time.monotonic() - started_at:.1f} s elapsed, "
        f"{user_seconds + system_seconds:.1f} s of CPU, {peak_kibibytes / 1024:.0f} MiB",
        flush=True,
    )


def measure_feedback(path: Path, database_url: str | None) -> None:
    with Installation(path.parent, database_url=database_url) as installation:
        server = installation.serve("--arms", "popularity", timeout=START_TIMEOUT_SECONDS)
        server.send_feedback({"user_id": "warm-up", "item_id": "0"})
        process = installation.start("import", path)
        durations: list[float] = []
        while process.poll() is None:
            started_at = time.monotonic()
            server.send_feedback({"user_id": f"visitor-{len(durations)}", "item_id": "0"})
            durations.append(time.monotonic() - started_at)
            time.sleep(FEEDBACK_INTERVAL_SECONDS)
        assert process.returncode == os.EX_OK, process.read_log()
    print(f"{len(durations):,} calls of /feedback; the slowest took {max(durations):.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=ROW_COUNTS, default="1M")
    parser.add_argument("--program", type=Path, default=ARMLANE_PROGRAM)
    parser.add_argument("--feedback", action="store_true")
    parser.add_argument("--database-url", help="An empty PostgreSQL database, for --feedback.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        path = Path(directory, "ratings.csv")
        write_ratings(path, ROW_COUNTS[arguments.size])
        if arguments.feedback:
            measure_feedback(path, arguments.database_url)
        else:
            data_options = ("--data-dir", Path(directory, "data"))
            measure_command(arguments.program, "import", path, *data_options)
            measure_command(arguments.program, "export", "feedback", *data_options)


if __name__ == "__main__":
    main()

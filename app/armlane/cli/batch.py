"""The options of `armlane batch`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from armlane.cli.option_groups import expand_option_groups
from armlane.cli.options import StorageOptions, resolve_settings
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.data.limits import MAX_LIST_LENGTH


@expand_option_groups
def run_batch(
    storage: StorageOptions,
    list_length: Annotated[
        int, Option("--n", min=1, max=MAX_LIST_LENGTH, help="The length of each list.")
    ] = 10,
    users_path: Annotated[
        Path | None,
        Option(
            "--users",
            exists=True,
            dir_okay=False,
            help="A file with one user id on each line. Default: all users.",
        ),
    ] = None,
    placement: Annotated[
        str, Option(help="The placement whose arms and rules apply.")
    ] = DEFAULT_PLACEMENT,
    output_path: Annotated[
        Path | None,
        Option("--output", help="A CSV or .parquet file. Default: CSV on standard output."),
    ] = None,
    is_tracked: Annotated[
        bool, Option("--track", help="Log the lists as served, so that clicks are attributed.")
    ] = False,
) -> None:
    """Write a list for each user, such as for an e-mail campaign."""
    import asyncio

    from armlane.cli.batch_export import BatchOptions, export_lists

    options = BatchOptions(
        list_length=list_length,
        placement=placement,
        users_path=users_path,
        output_path=output_path,
        is_tracked=is_tracked,
    )
    asyncio.run(export_lists(resolve_settings(storage), options))

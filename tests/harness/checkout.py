"""Files of the checkout that tests execute."""

import re
from pathlib import Path

CHECKOUT_DIRECTORY = Path(__file__).parents[2]


def read_code_blocks(page_name, language):
    """Return the code blocks in `language` of a page of the manual, in order."""
    markdown = (CHECKOUT_DIRECTORY / "docs" / page_name).read_text()
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL)

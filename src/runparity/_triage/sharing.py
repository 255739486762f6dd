"""What may go into a file that is meant for other people."""

import re
from typing import Literal

from runparity._api.records import Environment
from runparity._base.plugins import is_shipped
from runparity._cases.suites import Row

# Whose weights and inputs a graph has: nobody's, a shipped suite's, or the user's.
Values = Literal["drawn", "shipped", "real"]

# The tag of a generated graph that has no part of a user's case.
OF_SHIPPED_PARTS = "of_shipped_parts"

_FOLDERS = re.compile(r"(?<![\w./)\]])/(?:[^\s/'\"]+/)+[^\s/'\":,)]*")


def values_of(row: Row) -> Values:
    is_public = is_shipped("suites", row.source) or OF_SHIPPED_PARTS in row.definition.tags
    return "shipped" if is_public else "real"


def without_places(text: str, environment: Environment) -> str:
    """A toolchain's words, without absolute paths and host names."""
    text = _FOLDERS.sub(lambda path: f".../{path[0].rpartition('/')[2]}", text)
    for host in filter(None, [environment.host, environment.hardware.get("hostname")]):
        text = re.sub(rf"(?<![\w.-]){re.escape(host)}(?![\w-])", "HOST", text)
    return text

"""What may go into a file that is meant for other people."""

from typing import Literal

from runparity._base.plugins import is_shipped
from runparity._cases.suites import Row

# Whose weights and inputs a graph has: nobody's, a shipped suite's, or the user's.
Values = Literal["drawn", "shipped", "real"]

# The tag of a generated graph that has no part of a user's case.
OF_SHIPPED_PARTS = "of_shipped_parts"


def values_of(row: Row) -> Values:
    is_public = is_shipped("suites", row.source) or OF_SHIPPED_PARTS in row.definition.tags
    return "shipped" if is_public else "real"

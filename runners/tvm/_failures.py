"""TVM's failures, in fewer words."""

import re

_OPERATOR = re.compile(r'ir\.Op\(.*?name="([\w.]+)".*?support_level=\d+\)')


def shorten(cause: str) -> str:
    """TVM prints an operator's whole definition where its name would do."""
    return _OPERATOR.sub(r"\1", cause)

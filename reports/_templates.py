"""The templates of the pages and the badge."""

from functools import cache

import jinja2

from ._text import printable


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters["thousands"] = "{:,}".format
    return environment


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def fill(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def source(*names: str) -> str:
    """Join style sheets or scripts as they are, to be inlined."""
    environment = _environment()
    assert environment.loader is not None
    return "\n".join(environment.loader.get_source(environment, name)[0] for name in names)

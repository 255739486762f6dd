"""`runparity explain`."""

from typing import Any

import click

from runparity._cli.options import json_option, target_options


@click.command()
@target_options
@click.option("--all", "show_all", is_flag=True, help="Show every layer.")
@json_option
def command(show_all: bool, **given: Any) -> None:
    """Name the first operator at fault in one cell, and show the error by layer."""
    from runparity._triage import explanation_text
    from runparity._triage.answers import Answer, answer
    from runparity._triage.explain import explain
    from runparity._triage.inquiry import Inquiry
    from runparity._triage.shipped_file import explain_file

    def work(inquiry: Inquiry) -> Answer:
        if inquiry.spec.artifact:
            return explain_file(inquiry, show_all=show_all)
        found = explain(inquiry)
        lines = explanation_text.as_lines(found, show_all=show_all)
        return Answer(explanation_text.as_json(found), lines)

    answer(work, {"cause": None, "culprit": None, "layers": [], "passes": []}, given)

"""`runparity check`."""

import contextlib
import signal
from typing import Any

import click

from runparity._cli.options import pytest_options, run_options
from runparity._setup.options import OPTIONS, RunOptions

_HELP = {
    "runner": "A runtime: NAME, NAME@VERSION or FILE.py:Class. Default: those installed.",
    "dtype": "Cast the model and its inputs to this floating dtype; native leaves them as saved.",
    "cell_timeout": "The deadline of one runtime. Default: 1800.",
    "layers": "Also judge each layer by itself, even if the whole passes.",
}
_FIRST = ("runner", "dtype", "layers", "out", "overwrite")
# With any of these, pytest runs the cells.
_FOR_PYTEST = ("resume", "shard", "time_budget", "op", "case", "tag")


@click.command()
@click.argument("model")
@click.option(
    "--artifact",
    metavar="FILE[,WEIGHTS][:METHOD]",
    multiple=True,
    help="Run this very file, and compile nothing: .onnx, .pte, .tflite, .xml, .mlpackage, "
    ".aimodel, .vmfb, or TVM's .so or .dylib.",
)
@click.option(
    "--inputs",
    metavar="DATA",
    multiple=True,
    help="Your samples: a .npz, .npy or .safetensors file, a folder of them, or FILE.py:function "
    "that yields batches. For hf:NAME also images, sound (WAV, FLAC, MP3) and text "
    "(lines, CSV, JSON Lines).",
)
@click.option(
    "--require",
    metavar="GATE",
    multiple=True,
    help='Also fail unless this holds, as in "top1>=0.99" or "min(cosine)>=0.98". Figures: top1, '
    "top5, cosine, kl, snr, boxes.",
)
@run_options(*_FIRST, **_HELP)
@click.option(
    "--map",
    "mapping",
    metavar="NAME=OWN",
    multiple=True,
    help="Say which of the model's tensors the file's NAME is, where names and shapes do not tell. "
    "OWN may end in :nhwc, or be a number for an input, or nothing for an output to leave out.",
)
@click.option("--prompt", metavar="TEXT", help="Let a language model from hf:NAME continue this.")
@click.option(
    "--generate",
    metavar="N",
    type=int,
    help="How many tokens to write, for --prompt or an encoder's --inputs. Default: 32.",
)
@click.option(
    "--keep", metavar="DIR", help="Keep the files that the runtimes build, in this folder."
)
@run_options(*(option.name for option in OPTIONS if option.name not in (*_FIRST, "suite")), **_HELP)
@pytest_options
def command(
    model: str,
    artifact: tuple[str, ...],
    inputs: tuple[str, ...],
    require: tuple[str, ...],
    mapping: tuple[str, ...],
    prompt: str | None,
    generate: int | None,
    keep: str | None,
    **given: Any,
) -> None:
    """Say whether your model, or a file made from it, computes what PyTorch computes.

    MODEL is FILE.pt2, FILE.py:function or hf:NAME (a name on the Hugging Face hub, or a folder).
    A .py, a .pt2 and an artifact run code, so give only those that you trust. The options after
    --keep, and the exit status, are those of `runparity run`.
    """
    from runparity._api.status import INCOMPLETE, exit_status
    from runparity._check.planning import Wish, plan_check
    from runparity._check.running import run_check, tried
    from runparity._check.source import parse_source
    from runparity._cli.pytest_options import PytestOptions
    from runparity._terminal.check_display import CheckDisplay
    from runparity._workers.pool import Pool

    extras, options = PytestOptions.take(given), RunOptions(**given)
    source, needs_pytest = parse_source(model), bool(extras.as_arguments())
    wish = Wish(source, inputs, artifact, require, mapping, prompt, generate, keep)
    with contextlib.closing(Pool()) as pool, CheckDisplay() as display:
        plan = plan_check(wish, options, pool)
        if needs_pytest or any(getattr(options, name) for name in _FOR_PYTEST):
            from runparity._cli.session import run_session

            with tried(plan, pool, display) as settled:
                raise SystemExit(run_session(settled, extras))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            raise SystemExit(exit_status(run_check(plan, pool, display, writes=True)))
        except KeyboardInterrupt:
            raise SystemExit(INCOMPLETE) from None

"""The manual says what the product does."""

import re
import runpy
import shlex
import subprocess
import sys

import click
import numpy as np
import pytest
from PIL import Image

from harness import ROOT
from runparity import load_run
from runparity._cli.main import main

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = {
    "runparity": [sys.executable, "-m", "runparity"],
    "python": [sys.executable],
    "cat": ["cat"],
    # This environment stands in for the one that make would install.
    "make": [
        "make",
        f"--file={ROOT}/Makefile",
        f"VENV={sys.prefix}",
        f"--old-file={sys.prefix}/.installed",
    ],
}
# Whoever runs these tests has given those commands already.
ALREADY_RUN = ("pip install", "make test")
# What a reader has in hand for a block that is no file.
IN_HAND = "import net; model, (x,) = net.build(); samples = [x, x.flip(-1)]\n"
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())


def save(code, folder):
    """A block of Python starts with the name of its file."""
    (folder / code.splitlines()[0].removeprefix("# ")).write_text(code)


def edit(diff, path):
    old, new = (line[1:] for line in diff.splitlines())
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run(line, folder):
    program, *arguments = shlex.split(line, comments=True)
    done = subprocess.run(
        [*PROGRAMS[program], *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(f"$ {line}", done.stdout, sep="\n")
    stated = re.search(r"# exits with (\d)", line)
    assert done.returncode == (int(stated[1]) if stated else 0)
    return done.stdout


def wording(text):
    """Its lines without their figures and spacing, which depend on the CPU."""
    lines = (" ".join(NUMBER.sub("0", line).split()) for line in text.splitlines())
    return [line for line in lines if line not in ("", "...")]


def follow(page, folder):
    """Do as a reader does. A block of text shows lines that the commands before it print."""
    printed = ""
    for language, block in blocks(page):
        if language == "python" and block.startswith("# "):
            save(block, folder)
        elif language == "python":
            printed = run(f"python -c {shlex.quote(IN_HAND + block)}", folder)
        elif language == "diff":
            edit(block, folder / "net.py")
        elif language == "sh":
            lines = (line for line in block.splitlines() if not line.startswith(ALREADY_RUN))
            printed = "".join(run(line, folder) for line in lines)
        elif language == "text":
            remaining = iter(wording(printed))
            for line in wording(block):
                pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
                assert any(re.fullmatch(pattern, each) for each in remaining), line


def test_the_generated_pages_are_current():
    script = "scripts/docs/reference.py"
    for path, text in runpy.run_path(str(ROOT / script))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, f"Run: python {script}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_have_only_options_that_exist(page):
    scripts = "".join(block for language, block in blocks(page) if language == "sh")
    for line in re.findall(r"(?m)^runparity (.*)", scripts):
        name, *arguments = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(
            arguments
        )


@pytest.mark.executorch
def test_the_tutorials_first_check_passes(tmp_path):
    pytest.importorskip("executorch")
    page = tmp_path / "start.md"
    page.write_text(TUTORIAL.read_text().partition("## Meet a defect")[0])
    follow(page, tmp_path)
    assert [cell.status for cell in load_run(tmp_path / "runs/portable").cells] == ["pass"]


@pytest.mark.slow
@pytest.mark.executorch
def test_the_tutorial_works_as_written(tmp_path):
    pytest.importorskip("executorch")
    follow(TUTORIAL, tmp_path)
    assert [cell.status for cell in load_run(tmp_path / "runs/mended").cells] == ["pass"]


SHIP = """
import torch, net
from onnxruntime.quantization import quantize_dynamic

model, inputs = net.build()
torch.onnx.export(model.eval(), inputs, "app.onnx", dynamo=False)
quantize_dynamic("app.onnx", "int8.onnx", op_types_to_quantize=["Conv"], reduce_range=True)
"""


@pytest.mark.slow
@pytest.mark.executorch
def test_the_readme_works_as_written(tmp_path):
    pytest.importorskip("executorch")
    model = next(block for language, block in blocks(TUTORIAL) if language == "python")
    save(model, tmp_path)
    run(f"python -c {shlex.quote(SHIP)}", tmp_path)
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/road.npy", np.random.default_rng(0).random((1, 3, 8, 8), "float32"))
    (tmp_path / "photos").mkdir()
    Image.effect_mandelbrot((256, 256), (-2, -1.5, 1, 1.5), 50).save(tmp_path / "photos/set.png")
    follow(README, tmp_path)
    runners = {cell.runner for out in tmp_path.glob("runs/*") for cell in load_run(out).cells}
    assert {"executorch-xnnpack", "onnxruntime-cpu+int8.onnx"} <= runners

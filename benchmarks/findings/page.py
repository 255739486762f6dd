"""Writes docs/findings.md from the catalogue: python benchmarks/findings/page.py"""

import tomllib
from pathlib import Path

from packaging.version import Version

ROOT = Path(__file__).parents[2]
ORDER = ("executorch", "xnnpack", "iree", "iree-o3", "tvm", "tvm-fused", "coreml", "coreml-traced")
ORDER += ("onnxruntime", "onnx-kernels", "torchscript", "webgpu", "inductor")
ORDER += ("aot-inductor", "cuda", "openvino", "coreai", "litert", "tosa")
OPENING = """# Findings

The [catalogue](reference/configuration.md#catalogues) has {count} defects and gaps, on
the releases in [constraints.txt](../constraints.txt) and an x86-64 CPU, unless a section says
otherwise. One that two toolchains share counts for each. In the shipped baselines, {silent} of them
give a wrong answer on ordinary inputs, without any error.
`python benchmarks/findings/page.py` writes this page.

The {confirmed} with an example or a script were confirmed with the toolchain's own API, without
runparity. The others were seen only through runparity. {reported} link to an upstream report that a
search found; others may have one too. The examples for ExecuTorch and XNNPACK also ran on 1.6.0,
and those that it fixed or added are marked.

```sh
python benchmarks/findings/confirm.py [TOOLCHAIN]... [-k PATTERN]     # runs the examples
runparity repro SUITE -k ROW --runner RUNNER --out bug.py             # a script for a report
```

In an example, `T` makes an input from values, `ramp` one of that shape that counts from 1, `last`
the same in channels_last, and `fill` a constant one. `K` and `W` make parameters as `T` and `ramp`
do. `B` makes a buffer, with which the second call counts. `q`, `dq` and `qdq` quantise to int8 by a
scale, dequantise, or do both. Of several results, the last counts. A signal's name means that the
process or its compiler died.
★ marks those that reach the [`models` suite](reference/suites.md#models).
[The baselines](../references/baselines) hold every failing cell."""


def toolchains():
    files = {name: ROOT / f"references/defects/{name}.toml" for name in ORDER}
    return {name: tomllib.loads(file.read_text("utf-8")) for name, file in files.items()}


def row(defect, pinned):
    title, (first, *_) = defect["title"], defect["releases"]
    title += " ★" if defect.get("reaches_models") else ""
    title += f". **Fixed by {defect['fixed_in']}**" if "fixed_in" in defect else ""
    title += f". **New in {first}**" if Version(first) > Version(pinned) else ""
    title += f" ([report]({defect['upstream']}))" if "upstream" in defect else ""
    example = f"`{defect['example']}`" if "example" in defect else ""
    example = example or (f"[script](../{defect['script']})" if "script" in defect else "")
    answers = (defect.get(side, "").replace("|", "\\|") for side in ("expected", "actual"))
    place = f"`{defect['row']}`" if "row" in defect else "found by `fuzz`" * (first == pinned)
    fields = [f"`{defect['id']}`", title, place, example, *answers]
    return f"| {' | '.join(fields)} |"


def wrong_on_ordinary_inputs():
    """The cells of the shipped baselines that are, each with its defect's id or None."""
    return [
        (cell, group.get("defect"))
        for file in (ROOT / "references/baselines").iterdir()
        for group in tomllib.loads(file.read_text("utf-8")).get("known", [])
        for cell, entry in group.items()
        if (entry.get("ordinary", "") if isinstance(entry, dict) else entry).startswith("mismatch")
    ]


def page():
    every = [defect for each in toolchains().values() for defect in each["defect"]]
    # A sweep has every input in one vector, so its failure may be on edge values alone.
    silent = {name for cell, name in wrong_on_ordinary_inputs() if not cell.startswith("sweeps/")}
    counts = {
        "count": len(every),
        "confirmed": sum("example" in defect or "script" in defect for defect in every),
        "silent": len(silent),
        "reported": sum("upstream" in defect for defect in every),
    }
    parts = [OPENING.format(**counts)]
    for each in toolchains().values():
        table = ["| Id | Defect | Row | Example | PyTorch | The toolchain |", "|---" * 6 + "|"]
        pinned = each["defect"][0]["releases"][0]
        table += (row(defect, pinned) for defect in each["defect"])
        parts += filter(None, [f"## {each['toolchain']}", each.get("about"), "\n".join(table)])
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/findings.md").write_text(page(), encoding="utf-8")

"""Run it from `benchmarks` as `python -m inside`. It prints each miss, and then a table."""

import argparse
import copy
import itertools
import json
import logging
import random
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import torch

from inside.faults import SETS
from inside.files import WRITERS
from inside.looking import modules_of, recorded, rows_of
from inside.models import MODELS
from runparity.kit import ToolchainError

_COLUMNS = ("files", "anchors", "paired", "faults", "placed", "named", "healthy layers", "blamed")


def plant(model, count, draw, faults):
    """A copy with faults in so many modules, and those faults by module."""
    faulty, planted = copy.deepcopy(model), {}
    torch.manual_seed(draw.getrandbits(32))
    # A weight that two modules share would spoil both.
    uses = Counter(id(p) for _, p in faulty.named_parameters(remove_duplicate=False))
    modules = [
        (name, module)
        for name, module in faulty.named_modules()
        if all(uses[id(p)] == 1 for p in module.parameters(recurse=False))
    ]
    while len(planted) < count:
        fault = draw.choice(faults)
        for name, module in draw.sample(modules, len(modules)):
            if name not in planted and fault(module):
                planted[name] = fault.__name__
                break
    return faulty, planted


def trial(rows, planted, used):
    # A module that no output depends on, such as BERT's pooler, is not in the file.
    planted = {name: fault for name, fault in planted.items() if name in used}
    wrong = [row.layer for row in rows if row.layer.status == "mismatch"]
    found = {name: [layer for layer in wrong if name in layer.modules] for name in planted}
    healthy = [row.layer for row in rows if planted.keys().isdisjoint(row.layer.modules)]
    return {
        "anchors": sum(len(row.anchors) for row in rows),
        "paired": sum(len(row.anchors) for row in rows if row.match),
        "healthy layers": len(healthy),
        "blamed": [f"{x.name}: {x.message}" for x in healthy if x.status == "mismatch"],
        "faults": [
            {"module": name, "fault": fault, "placed": bool(found[name])}
            | {"said": found[name][0].fault if found[name] else ""}
            for name, fault in planted.items()
        ],
    }


def label_of(model, kind, count, number):
    """A file's name, which also seeds the choice of its faults."""
    return f"{model}-{kind[1]}-{count}-{number}.{kind[0]}"


def trials(options):
    for name in options.models:
        model, calls = MODELS[name]()
        tape, eager = recorded(model, calls[0])
        used = modules_of(tape)
        for kind in itertools.product(options.formats, options.precisions):
            for count in options.faults if kind in WRITERS else ():
                label = label_of(name, kind, count, options.set)
                faulty, planted = plant(model, count, random.Random(label), SETS[options.set])
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(options.keep or folder, label)
                    try:
                        if not path.exists():
                            WRITERS[kind](faulty, calls, path)
                    except ValueError as error:
                        print(f"{label}: the quantiser refuses it: {str(error)[:100]}")
                        continue
                    try:
                        rows = rows_of(path, calls[0], tape, eager)
                    except ToolchainError as error:
                        print(f"{label}: the runtime cannot run it: {str(error)[:100]}")
                        continue
                yield {"file": label, **trial(rows, planted, used)}


def table(results):
    sums = defaultdict(Counter)
    for result in results:
        faults, (stem, suffix) = result["faults"], result["file"].split(".")
        counts = {
            **{key: result[key] for key in ("anchors", "paired", "healthy layers")},
            "files": 1,
            "faults": len(faults),
            "placed": sum(fault["placed"] for fault in faults),
            "named": sum(bool(fault["said"]) for fault in faults),
            "blamed": len(result["blamed"]),
        }
        for key in (f"{suffix} {stem.split('-')[1]}", "all"):
            sums[key].update(counts)
    for key, counts in [("", dict(zip(_COLUMNS, _COLUMNS, strict=True))), *sorted(sums.items())]:
        print(f"{key:20}", *(f"{counts[column]:>{len(column) + 2}}" for column in _COLUMNS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*MODELS][:5], choices=MODELS)
    parser.add_argument("--formats", nargs="+", default=["onnx", "xml", "pte"])
    parser.add_argument("--precisions", nargs="+", default=["float32", "float16", "int8"])
    parser.add_argument("--faults", nargs="+", type=int, default=[0, 1, 2, 3], help="in each file")
    parser.add_argument("--set", type=int, default=0, choices=range(len(SETS)), help="of faults")
    parser.add_argument("--keep", help="a folder in which the files stay, and are used again")
    parser.add_argument("--log", type=Path, help="a file that gets one line of JSON for each")
    options, results = parser.parse_args(), []
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for result in trials(options):
        results.append(result)
        for fault in (fault for fault in result["faults"] if not fault["placed"]):
            print(f"{result['file']}: missed {fault['fault']} in {fault['module']}", flush=True)
        for layer in result["blamed"]:
            print(f"{result['file']}: blamed {layer}", flush=True)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(result), file=log)
    table(results)


if __name__ == "__main__":
    main()

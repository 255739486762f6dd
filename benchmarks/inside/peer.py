"""Polygraphy on the same planted faults. Install it, and run `python -m inside.peer`.

It compares tensors by name between two ONNX files, so it gets what runparity does not: all names,
and a healthy file of the same precision. Two such files agree exactly up to the first fault, so its
default tolerance serves. A fault counts as placed if a tensor of its module is the first to differ.
"""

import argparse
import itertools
import logging
import random
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER
from runparity.runners.onnxruntime._graph import Graph

from inside import files
from inside.__main__ import label_of, plant
from inside.faults import SETS
from inside.looking import modules_of, recorded
from inside.models import MODELS

_WRITERS = {"float32": files.onnx_float32, "float16": files.onnx_float16, "int8": files.onnx_int8}


def results_of(path, call):
    every = ModifyOutputs(OnnxFromPath(str(path)), outputs=constants.MARK_ALL)
    with OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(every))) as runner:
        return dict(runner.infer({"x": call[0].numpy()}))


def differing(healthy, path, call):
    """The names of the tensors, in the file's order."""
    found = results_of(path, call)
    graph = Graph(path)
    order = [name for node in graph.nodes for name in node.output if name in graph.varying]
    shared = [
        n for n in order if n in healthy and n in found and healthy[n].shape == found[n].shape
    ]
    sides = (IterationResult({name: side[name] for name in shared}) for side in (healthy, found))
    return [name for name, result in CompareFunc.simple()(*sides).items() if not result]


def is_in(tensor, module, rows):
    """torch.onnx names a tensor by its modules. A folded batch norm has the convolution's name."""
    words = [word for part in tensor.split("/")[:-1] for word in part.split(".") if word]
    places = {name for row in rows if module in row for name in row} | {module}
    # It repeats the name of a list of modules before each number.
    return any(set(words) == set(place.split(".")) and _numbers(words, place) for place in places)


def _numbers(words, place):
    own = [key for key, _ in itertools.groupby(w for w in place.split(".") if w.isdigit())]
    return [key for key, _ in itertools.groupby(w for w in words if w.isdigit())][
        -len(own) :
    ] == own or not own


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*MODELS][:5], choices=MODELS)
    counts = Counter()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for name in parser.parse_args().models:
        model, calls = MODELS[name]()
        steps = (tape := recorded(model, calls[0])[0]).steps
        folded = [
            {s.module, steps[s.reads[0]].module} for s in steps.values() if s.kind == "batch_norm"
        ]
        used = modules_of(tape)
        for precision, write in _WRITERS.items():
            with tempfile.TemporaryDirectory() as folder:
                write(model, calls, path := Path(folder, "net.onnx"))
                healthy = results_of(path, calls[0])
                for count in (1, 2, 3):
                    draw = random.Random(label_of(name, ("onnx", precision), count, 0))
                    faulty, planted = plant(model, count, draw, SETS[0])
                    write(faulty, calls, path)
                    wrong = differing(healthy, path, calls[0])
                    placed = any(is_in(first, m, folded) for m in planted for first in wrong[:1])
                    counts.update(files=1, faults=len(used & {*planted}), placed=placed)
                    counts.update(tensors=len(healthy), flagged=len(wrong))
                    print(name, precision, [*planted], wrong[:1], placed, flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()

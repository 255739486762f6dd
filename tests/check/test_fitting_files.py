"""Files as other people's exporters write them, each against its model."""

import copy
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from runparity import Case, UsageError, Vector, check

pytestmark = pytest.mark.filterwarnings("ignore")
pytest.importorskip("onnxruntime")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*inputs)


def traced(model, *inputs, name="m.onnx", **options):
    torch.onnx.export(model, inputs, name, dynamo=False, **options)
    return name


def cell_of(model, inputs, file, **options):
    (cell,) = check(model, inputs, artifact=file, **options).cells
    return cell


def perceptron():
    return nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 10)).eval()


def classifier():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 5)
    return nn.Sequential(*layers).eval()


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 4), nn.Linear(8, 4)

    def forward(self, x):
        return {"start": self.first(x), "end": self.second(x)}


def test_a_float16_file_is_judged_in_float16():
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model, x = perceptron(), torch.randn(4, 64)
    onnx.save(convert_float_to_float16(onnx.load(traced(model, x)), keep_io_types=True), "h.onnx")
    assert cell_of(model, x, "h.onnx").status == "pass"
    assert cell_of(perceptron(), x, "h.onnx").status == "mismatch"


def test_gates_decide_on_a_quantised_file():
    from onnxruntime.quantization import quantize_dynamic

    model, samples = perceptron(), [torch.randn(4, 64) for _ in range(3)]
    quantize_dynamic(traced(model, samples[0]), "q.onnx", reduce_range=True)
    open_ = cell_of(model, samples, "q.onnx")
    assert (open_.status, open_.quantised) == (
        "inconclusive",
        "8-bit weights and quantised activations",
    )
    offered = next(note for note in open_.notes if "--require" in note).split('"')[1::2]
    assert check(model, samples, artifact="q.onnx", require=offered).passed
    missed = cell_of(model, samples, "q.onnx", require="min(snr)>=80")
    assert (missed.status, missed.kind) == ("mismatch", "requirement")
    assert " on sample_" in missed.message


def test_a_mistake_fails_a_quantised_file_whose_gate_is_met():
    from onnxruntime.quantization import quantize_dynamic

    model, x = classifier(), torch.rand(1, 3, 8, 8)
    quantize_dynamic(
        traced(Function(lambda x: model(x.flip(1)), model).eval(), x), "q.onnx", reduce_range=True
    )
    run = check(model, x, artifact="q.onnx", require="snr>=-10")
    assert not run.passed
    assert "red and blue swapped" in run.answer().headline


def test_a_length_that_was_baked_in_is_found_and_named():
    model = Function(
        lambda x: x.sum(1) / (int(x.shape[1]) if torch.jit.is_tracing() else x.shape[1])
    )
    x, axes = torch.randn(1, 5, 8), {"input_names": ["x"], "dynamic_axes": {"x": {1: "length"}}}
    run = check(model, x, artifact=traced(model, x, **axes))
    assert run.answer().headline == (
        "m.onnx is wrong at the size [1, 8, 8]: a size of [1, 5, 8] was baked into the file."
    )
    healthy = Function(lambda x: x.mean(1))
    samples = [torch.randn(1, length, 8) for length in (2, 7)]
    cell = cell_of(healthy, samples, traced(healthy, x, **axes))
    assert [(v.shapes, v.status) for v in cell.vectors] == [
        ("[1, 2, 8]", "pass"),
        ("[1, 7, 8]", "pass"),
    ]


def test_a_model_that_does_not_export_is_checked_on_each_branch():
    class Branching(nn.Module):
        def forward(self, x):
            return x.tanh() if x.sum() > 0 else x * 2

    samples = [torch.linspace(-1, 2, 12), torch.linspace(-2, 1, 12)]
    cell = cell_of(Branching(), samples, traced(Branching(), samples[0]))
    assert [vector.status for vector in cell.vectors] == ["pass", "mismatch"]


def test_a_model_that_remembers_its_anchors_is_not_spoilt_by_export():
    class Anchored(nn.Module):
        def __init__(self):
            super().__init__()
            self.shape, self.anchors = [None], torch.empty(0)

        def forward(self, x):
            if self.shape != [x.shape]:
                self.anchors, self.shape = torch.arange(x.shape[1]), [x.shape]
            return x + self.anchors

    x = torch.randn(2, 5)
    assert cell_of(Anchored(), [x, -x], traced(Anchored(), x)).status == "pass"


def test_narrow_ids_and_channels_last_are_fitted_and_told():
    table, model = nn.Embedding(20, 3), classifier()

    def both(image, ids):
        return model(image + table(ids)[..., None, None])

    x, ids = torch.rand(2, 3, 8, 8), torch.tensor([4, 19])
    last = Function(lambda ids, image: both(image.permute(0, 3, 1, 2), ids), table, model).eval()
    file = traced(last, ids.int(), x.permute(0, 2, 3, 1), input_names=["ids", "image"])
    cell = cell_of(both, (x, ids), file)
    assert cell.status == "pass"
    assert cell.fit[0] == "inputs: ids (as int32); image (channels last)"
    shifted = Function(lambda ids: ids + 1)
    large = cell_of(shifted, torch.tensor([2**40]), traced(shifted, ids[:1].int()))
    assert large.status == "invalid"
    assert f"as int32, which cannot hold {2**40}" in large.message


def test_samples_may_be_nested_and_a_number_reaches_a_file_that_takes_it():
    class Stepping(nn.Module):
        def forward(self, x, state, rate):
            return x * rate + state[0] - state[1]

    samples = [(torch.randn(3), (torch.randn(3), torch.randn(3)), 0.7) for _ in range(3)]
    file = traced(Stepping(), *samples[0])
    cell = cell_of(Stepping(), samples, file)
    assert [vector.status for vector in cell.vectors] == ["pass"] * 3
    assert "= 0.7" in cell.fit[0]
    name = cell.fit[0].rpartition("; ")[2].partition(" = ")[0]
    assert cell_of(Stepping(), samples, file, map={name: 2}).status == "mismatch"


def test_dropout_that_the_runtime_removes_is_still_told():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 2)), torch.randn(1, 4)
    file = traced(model, x, training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False)
    assert any("with dropout" in doubt for doubt in check(model, x, artifact=file).answer().doubts)


def test_outputs_go_by_name_and_a_doubt_is_refused():
    model, x = Heads(), torch.randn(2, 8)
    backwards = Function(lambda x: (model(x)["end"], model(x)["start"]), model)
    assert cell_of(model, x, traced(backwards, x, output_names=["end", "start"])).status == "pass"
    unnamed = cell_of(model, x, traced(backwards, x))
    assert "other order" in unnamed.vectors[0].hypothesis
    file = traced(backwards, x, output_names=["last", "start"])
    with pytest.raises(UsageError, match="--map last=end"):
        check(model, x, artifact=file)
    assert cell_of(model, x, file, map={"last": "end"}).status == "pass"
    assert (
        "not compared, as the file does not give it: end"
        in cell_of(model, x, file, map={"last": ""}).notes
    )
    with pytest.raises(UsageError, match="lats"):
        check(model, x, artifact=file, map={"last": "end", "lats": "end"})


def test_an_input_that_the_model_lacks_is_supplied_by_its_name_or_refused():
    words, places = nn.Embedding(20, 4), nn.Embedding(20, 4)
    ids = torch.tensor([[3, 1, 4, 1, 5]])

    def model(input_ids):
        return words(input_ids) + places(torch.arange(input_ids.shape[1]))

    exported = Function(lambda ids, at: words(ids) + places(at), words, places)
    cell = cell_of(
        model, ids, traced(exported, ids, ids, input_names=["input_ids", "position_ids"])
    )
    assert (cell.status, cell.fit[0]) == ("pass", "inputs: input_ids; position_ids = 0, 1, 2, ...")
    with pytest.raises(UsageError, match="it takes offsets, which the model does not"):
        check(model, ids, artifact=traced(exported, ids, ids, input_names=["input_ids", "offsets"]))


@pytest.mark.parametrize("forgets", [False, True])
def test_a_cache_of_past_keys_is_used(forgets):
    words = nn.Embedding(20, 4)

    def model(input_ids):
        return words(input_ids).cumsum(1)

    def step(ids, past):
        present = torch.cat([past, words(ids)[:, None]], 2)
        before = past.sum(2) * (0 if forgets else 1)
        return before + words(ids).cumsum(1), present

    names = {
        "input_names": ["input_ids", "past_key_values.0.key"],
        "output_names": ["logits", "present.0.key"],
    }
    axes = {"input_ids": {1: "n"}, "past_key_values.0.key": {2: "past"}}
    ids = torch.tensor([[3, 1, 4, 1, 5]])
    file = traced(Function(step, words), ids, torch.zeros(1, 1, 2, 4), dynamic_axes=axes, **names)
    assert cell_of(model, ids, file).status == ("mismatch" if forgets else "pass")


def test_an_error_in_padding_is_no_error():
    words = nn.Embedding(20, 4)

    def model(input_ids, attention_mask):
        return words(input_ids)

    ids, mask = torch.tensor([[3, 1, 4, 0]]), torch.tensor([[1, 1, 1, 0]])
    masked = Function(lambda ids, mask: words(ids) * mask[..., None], words)
    file = traced(masked, ids, mask, input_names=["input_ids", "attention_mask"])
    cell = cell_of(model, [{"input_ids": ids, "attention_mask": mask}], file)
    assert cell.status == "pass"
    assert "what it gives for padding is not compared" in cell.notes


MISTAKES = {
    "divides them by 255": lambda model, x: model(x / 255),
    "ends in a softmax": lambda model, x: model(x).softmax(-1),
    "training mode": lambda model, x: model(x),
    "": lambda model, x: model(x) * 1.5,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_only_if_it_gives_the_files_answer(words):
    model, x = classifier(), torch.rand(2, 3, 8, 8)
    own = copy.deepcopy(model)
    mode = torch.onnx.TrainingMode.TRAINING if "training" in words else torch.onnx.TrainingMode.EVAL
    file = traced(
        Function(lambda x: MISTAKES[words](own, x), own),
        x,
        training=mode,
        do_constant_folding=False,
    )
    cell = cell_of(model, x, file)
    assert cell.status == "mismatch"
    assert words in cell.vectors[0].hypothesis
    assert bool(cell.vectors[0].hypothesis) == bool(words)
    assert ("it is wrong with the runtime's graph optimisations off too" in cell.notes) == (
        not words
    )


def test_weights_in_many_files_are_all_recorded():
    import onnx

    model, x = perceptron(), torch.randn(4, 64)
    apart = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(onnx.load(traced(model, x)), "apart.onnx", **apart)
    run = check(model, x, artifact="apart.onnx")
    assert run.passed
    (environment,) = run.environments.values()
    assert {Path(stamp.path).name for stamp in environment.artifact} == {
        "apart.onnx",
        "0.weight",
        "2.weight",
    }


def test_a_gate_covers_every_output_and_finds_the_classes_of_a_map():
    def model(x):
        return {"masks": x, "depth": x.sum(1)}

    x = torch.randn(1, 3, 4, 6)
    file = traced(Function(lambda x: (x, x.sum(1) * 2)), x, output_names=["masks", "depth"])
    cell = cell_of(model, x, file, require=["snr>=20", "top1[masks]>=1"])
    figures = {figure.title: figure for figure in cell.agreement}
    assert figures["top1[masks]"].predictions == 24
    assert figures["snr[masks]"].value == math.inf
    assert [gate.words for gate in cell.missed_gates] == [
        "the gate snr>=20 is missed: snr[depth] is 0.0"
    ]


@pytest.mark.openvino
def test_openvino_runs_a_file_with_its_own_defaults():
    from runparity.runners.openvino._library import ov
    from runparity.runners.openvino._runtime import usual_precision

    model, x = perceptron(), torch.randn(4, 64)
    # Float16 cannot hold these, and bfloat16 can.
    for weight in model[2].parameters():
        weight.data[0] *= 1e-6
    ov.save_model(ov.convert_model(traced(model, x)), "m.xml")
    run = check(model, x, artifact="m.xml")
    assert run.passed
    (environment,) = run.environments.values()
    narrow = {"bf16": "bfloat16", "f16": "float16"}.get(usual_precision("CPU"))
    assert environment.declarations.compute_dtype == (narrow or "float16")
    assert any("unless told otherwise" in doubt for doubt in run.answer().doubts) == bool(narrow)


@pytest.mark.executorch
def test_two_methods_of_a_pte_and_weights_that_only_the_delegate_needs():
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir.passes import external_constants_pass

    class Scaled(nn.Linear):
        def forward(self, x, scale):
            return super().forward(x) * scale

    models = {
        "encode": (Heads(), (torch.randn(2, 8),)),
        "decode": (Scaled(4, 3), (torch.randn(1, 4), 2)),
    }
    programs = {}
    for name, (model, inputs) in models.items():
        module = torch.export.export(model, inputs).module()
        external_constants_pass.delegate_external_constants_pass_unlifted(module, lambda _: "two")
        programs[name] = torch.export.export(module, inputs)
    built = exir.to_edge_transform_and_lower(
        programs, partitioner=[XnnpackPartitioner()]
    ).to_executorch()
    Path("two.pte").write_bytes(built.buffer)
    with pytest.raises(UsageError, match=r"two\.pte,WEIGHTS\.ptd"):
        check(models, artifact="two.pte:encode")
    built.write_tensor_data_to_file(".")
    run = check(models, artifact=["two.pte:encode", "two.pte:decode"])
    assert [(cell.case, cell.status) for cell in run.cells] == [
        ("dict[encode]", "pass"),
        ("dict[decode]", "pass"),
    ]


@pytest.mark.slow
@pytest.mark.coreml
def test_a_package_of_images_runs_at_each_of_its_sizes():
    import coremltools as ct

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval()
    x, shapes = torch.rand(1, 3, 8, 8) * 2 - 1, ct.EnumeratedShapes([(1, 3, 8, 8), (1, 3, 6, 10)])
    image = ct.ImageType("input", shape=shapes, scale=2 / 255, bias=[-1, -1, -1])
    exact = {
        "compute_precision": ct.precision.FLOAT32,
        "minimum_deployment_target": ct.target.iOS17,
    }
    ct.convert(torch.jit.trace(model, x), inputs=[image], **exact).save("m.mlpackage")
    cell = cell_of(Case(model, [Vector("noise", x)]), None, "m.mlpackage")
    assert [(v.shapes, v.status) for v in cell.vectors] == [
        ("[1, 3, 8, 8]", "pass"),
        ("[1, 3, 6, 10]", "pass"),
    ]
    with pytest.raises(UsageError, match=r"\[1, 3, 8, 8\] or \[1, 3, 6, 10\]"):
        check(model, [torch.rand(1, 3, 9, 9)], artifact="m.mlpackage")
    with pytest.raises(UsageError, match="pixels, which stand for -1 to 1"):
        check(model, [x * 3], artifact="m.mlpackage")
    with pytest.raises(UsageError, match="the scale and bias of your preprocessing"):
        check(model, x / 255, artifact="m.mlpackage")


@pytest.mark.slow
def test_a_tflite_without_signatures_and_with_int8_ends():
    """Made with LiteRT's own schema, so that it needs no converter."""
    from runparity._setup.config import load_config
    from runparity._setup.runners import resolve_runner
    from runparity._workers.pool import Pool

    pool = Pool()
    path = resolve_runner("litert-cpu", load_config(), pool).path
    pool.close()
    script = Path(__file__).with_name("data") / "write_tflite.py"
    subprocess.run([sys.executable, script, *path], check=True)
    x = torch.rand(1, 4, 4, 3).permute(0, 3, 1, 2) - 0.5
    assert check(torch.relu, x, artifact="relu.tflite", require="snr>=30").passed
    assert not check(torch.abs, x, artifact="relu.tflite", require="snr>=30").passed

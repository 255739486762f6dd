"""Each format gives its operators with their counts, however the file was kept."""

import gzip
import json
import lzma
import zipfile

import pytest

from runparity import UsageError
from runparity._coverage import dump

RECORDED = {
    *("relax.add", "relax.matmul", "relax.nn.gelu", "relax.nn.conv1d", "relax.permute_dims"),
    *("relax.take", "relax.log2", "aten.div.Tensor_mode"),
}

MIL = """program(1.3)
[buildInfo = dict<string, string>({{"coremlc-version", "1"}})]
{
    func main<ios18>(tensor<fp16, [2]> x, state<tensor<fp16, [2]>> kept) {
        fp16 one = const()[name = string("not relu(x = y)"), val = fp16(0x1p+0)];
        tensor<fp16, [2]> w = const()[name = string("w"), val = tensor<fp16, [2]>(BLOBFILE(path = string("w.bin"), offset = uint64(64)))];
        tensor<fp16, [1]> a, tensor<fp16, [1]> b = split(axis = int32(0), x = x)[name = string("s")];
        tensor<fp16, [2]> y = add(x = x, y = one)[name = string("y")];
        write_state(data = y, input = kept)[name = string("write")];
    } -> (y);
}
"""  # noqa: E501
TORCH = """module {
  func.func @main(%x: !torch.vtensor<[2],f32>) attributes {torch.assume_strict_symbolic_shapes} {
    %one = torch.constant.int 1
    %dims = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
    %0 = torch.aten.add.Tensor %x, %x, %one : !torch.vtensor<[2],f32> loc("torch.aten.sin")
    %1 = "torch.aten.add.Tensor"(%0, %x, %one) : () -> !torch.vtensor<[2],f32>
    %2 = torch.aten.softmax.int %1, %one : !torch.vtensor<[2],f32>
    %3 = torch.operator "torch.mine.fused"(%2) : () -> !torch.vtensor<[2],f32>
  }
}
"""
ONNX = """func.func @g(%x: !torch.vtensor<[2],f32>) attributes {torch.onnx_meta.ir_version = 8} {
  %0 = torch.operator "onnx.Softmax"(%x) {torch.onnx.axis = -1 : si64} : () -> !torch.vtensor
  %1 = "torch.operator"(%0) <{name = "onnx.Neg"}> : () -> !torch.vtensor
  %2 = torch.operator "onnx.Neg"(%1) : () -> !torch.vtensor
}
"""
TVM = """# from tvm.script import relax as R
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def fused_conv1d1_add2_gelu(a: T.Buffer((2,), "float32")):
        T.evaluate(0)
    @T.prim_func
    def spare(a: T.handle):
        T.evaluate(0)
    @R.function
    def inner(x: R.Tensor((2,))):
        return R.nn.gelu(x)
    @R.function
    def main(x: R.Tensor((2,), dtype="float32")):
        R.func_attr({"note": "R.sin(x)"})
        cls = Module
        with R.dataflow():
            a = R.add(cls.inner(x), R.const(1, "float32"))
            b = R.call_tir(cls.fused_conv1d1_add2_gelu, (a,), out_sinfo=R.Tensor((2,)))
            cls.fused_conv1d1_add2_gelu(a, b)
            c = R.call_packed("vm.builtin.make_shape", R.prim_value(1))
            R.output(b)
        return b
"""
EDGE = "executorch.exir.dialects.edge._ops"
LOG = f"""INFO:root:lowering
graph():
  %x : [num_users=1] = placeholder[target=x]
  %a : [num_users=1] = call_function[target={EDGE}.aten.mm.default](args = (%x, %x), kwargs = {{}})
  %b : [num_users=1] = call_function[target={EDGE}.aten.mm.default](args = (%a, %x), kwargs = {{}})
  %c : [num_users=1] = call_function[target=operator.getitem](args = (%b, 0), kwargs = {{}})
    raise RuntimeError(f"Missing out variants: {{missing}}")
RuntimeError: Missing out variants: {{'mine::fused'}}
"""
CODE = """class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[2]"):
        a: "f32[2]" = executorch_exir_dialects_edge__ops_aten_div_Tensor_mode(x, x)
        b: "f32[2]" = executorch_exir_dialects_edge__ops_aten__softmax_default(a, 0, False)
        c: "f32[2]" = torch.ops.aten.relu.default(b)
"""
TEXTS = {
    "mil": (MIL, "coreml-mil", {"const": 2, "split": 1, "add": 1, "write_state": 1}),
    "torch": (
        TORCH,
        "torch-mlir",
        {"torch.aten.add.Tensor": 2, "torch.aten.softmax.int": 1, "torch.mine.fused": 1},
    ),
    "onnx": (ONNX, "torch-mlir-onnx", {"onnx.Softmax": 1, "onnx.Neg": 2}),
    "tvm": (
        TVM,
        "tvm-relax-tir",
        {"relax.add": 1, "relax.nn.gelu": 1, "fused_conv1d1_add2_gelu": 2}
        | {"vm.builtin.make_shape": 1, "spare": 0},
    ),
    "log": (LOG, "executorch-edge", {"aten.mm.default": 2, "operator.getitem": 1}),
    "code": (
        CODE,
        "executorch-edge",
        {"aten.div.Tensor_mode": 1, "aten._softmax.default": 1, "aten.relu.default": 1},
    ),
}
KEEPINGS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "one line": lambda text: text.replace("\n", " ").encode(),
    "coloured": lambda text: text.replace("=", "\x1b[1;35m=\x1b[0m").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a dümp"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return dump.read_dump(tmp_path / name, lambda dialect: RECORDED)[1]

    return read


def counts(inventory):
    return {operator.name: operator.calls for operator in inventory.operators}


def test_a_dump_in_utf16_is_refused_with_the_cure(read):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read(MIL.encode("utf-16"))


@pytest.mark.parametrize("keeping", KEEPINGS)
@pytest.mark.parametrize("name", TEXTS)
def test_text_gives_the_same_counts_however_it_is_kept(read, name, keeping):
    text, dialect, expected = TEXTS[name]
    inventory = read(KEEPINGS[keeping](text))
    assert (inventory.dialect, counts(inventory)) == (dialect, expected)


@pytest.mark.parametrize(
    ("name", "comment"),
    [
        ("mil", "// y = tanh(x = x)"),
        ("torch", "// torch.aten.tanh %x"),
        ("tvm", "# R.tanh(x)"),
        ("code", "# code: y = torch.ops.aten.tanh.default(x)"),
    ],
)
def test_comments_hold_no_operators(read, name, comment):
    text, _, expected = TEXTS[name]
    assert counts(read(f"{text}{comment}\n")) == expected


def fx_node(target, kind="call_function"):
    return f"  %n : [num_users=1] = {kind}[target={target}](args = (%x,), kwargs = {{}})\n"


@pytest.mark.parametrize(
    ("name", "body"),
    [("executorch_call_delegate", "lowered graph():"), ("wrap_with_autocast", "graph():")],
)
def test_a_call_is_bookkeeping_only_if_its_body_is_shown(read, name, body):
    graph = "graph():\n" + fx_node(f"torch.ops.higher_order.{name}")
    hidden, shown = read(graph), read(f"{graph}{body}\n{fx_node('torch.ops.aten.sin.default')}")
    assert (bool(hidden.operators[0].parts), bool(shown.operators[0].parts)) == (True, False)
    assert "are not in the file" in hidden.notes[0]


def test_no_call_is_passed_over(read):
    calls = [("fc", "call_module"), ("_guards_fn", "call_module"), ("relu", "call_method")]
    traced = read("graph():\n" + "".join(fx_node(*call) for call in [*calls, ("mine.rope",)]))
    assert counts(traced) == {"call_module": 1, "call_method": 1, "mine.rope": 1}
    assert "torch.export.export" in traced.notes[0]
    assert counts(read(TORCH.replace("torch.mine.fused", "quant.matmul")))["quant.matmul"] == 1


def test_a_log_that_is_cut_off_says_so(read):
    whole, cut = read(LOG), read(LOG[LOG.index(f"[target={EDGE}") :])
    assert counts(cut) == counts(whole)
    assert whole.notes == ["The log says that these have no out variant: mine::fused."]
    assert "cut off" in cut.notes[0]
    assert "holds 2 graphs" in read(LOG * 2).notes[0]


@pytest.mark.parametrize(
    ("kernel", "parts"),
    [
        ("fused_conv1d1_add12_gelu", ["relax.nn.conv1d", "relax.add", "relax.nn.gelu"]),
        ("fused_relax_permute_dims_relax_matmul2_cublas", ["relax.permute_dims", "relax.matmul"]),
        ("fused_my_rope1_add", ["my_rope", "relax.add"]),
        ("NT_matmul3", ["relax.matmul"]),
        ("transpose1", ["relax.permute_dims"]),
        ("tir_log2", ["relax.log2"]),
        ("take_sorted_probs", ["take_sorted_probs"]),
        ("shape_func2", []),
    ],
)
def test_a_kernel_stands_for_the_operators_in_its_name(read, kernel, parts):
    (operator,) = read(f"@T.prim_func\ndef {kernel}(): pass").operators
    assert list(operator.parts) == parts


def test_a_program_is_read_from_its_json_alone(read, tmp_path):
    def node(target, *inputs):
        return {"target": target, "inputs": inputs}

    branch = {"as_graph": {"nodes": [node("torch.ops.aten.sin.default")]}}
    nodes = [node("torch.ops.higher_order.cond", branch), node("_operator.mul")]
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("m/models/model.json", json.dumps({"graph": {"nodes": nodes}}))
        archive.writestr("m/data/sample_inputs/model.pt", "no pickle at all")
    found = {operator.name: list(operator.parts) for operator in read(None, "m.pt2").operators}
    assert found == {
        "aten.sin.default": ["aten.sin.default"],
        "higher_order.cond": ["higher_order.cond"],
        "operator.mul": [],
    }


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ("import os\nprint(end='')", "script.py", "Expected a .pt2, an .mlpackage"),
        ("", "empty.mlir", "no format that coverage reads"),
        (b"\0\1\2", "model.bin", "no format that coverage reads"),
        (b"ML\xefR\0", "model.mlirbc", "Print it as text"),
        ("func.func @f(%x: !torch.vtensor) {}", "model.mlir", "holds no operator"),
        (gzip.compress(MIL.encode())[:-20], "model.mil.gz", "cut off or damaged"),
        (b"PK\3\4\0", "model.pt2", "Expected a whole .pt2"),
        (b"\xb2\x1f\x7f\x08", "model.mlmodel", "cut off or damaged"),
        (b"\x08\x01", "model.mlmodel", "holds no ML program"),
        (None, "absent.mil", "there is no file"),
        (None, ".", "no format that coverage reads"),
    ],
)
def test_other_files_are_refused(read, content, name, words):
    with pytest.raises(UsageError, match=words):
        read(content, name)


@pytest.mark.parametrize("keeping", ["plain", "gzip"])
def test_text_past_the_limit_is_refused(read, monkeypatch, keeping):
    monkeypatch.setattr(dump, "MAX_TEXT_BYTES", 10_000)
    with pytest.raises(UsageError, match="which is the limit"):
        read(KEEPINGS[keeping](MIL * 20))

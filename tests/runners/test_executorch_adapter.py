import sys

import pytest
import torch

from runparity import CannotExecute, Unsupported

pytestmark = pytest.mark.executorch


def test_delegation_is_told_apart_by_output(build):
    def function(x, y, z):
        return x + x, y.cumsum(0), z.sigmoid().cumsum(0)

    built = build("executorch-xnnpack", function, tuple(torch.ones(4) for _ in range(3)))
    taken = [
        sorted(operator.delegated for operator in built.operators if output in operator.outputs)
        for output in range(3)
    ]
    assert taken == [[True], [False], [False, True]]


def test_xnnpack_takes_a_quantised_linear_whole(build, quantised):
    inputs = (torch.randn(2, 64),)
    built = build("executorch-xnnpack", quantised, inputs)
    built.assert_agrees(inputs, atol=0.05, rtol=0)
    assert {operator.delegated for operator in built.operators} == {True}


def test_a_kernel_that_declines_is_named_with_its_node(build):
    inputs = (torch.ones(2), torch.ones(1, 3, 2, 2).to(memory_format=torch.channels_last))
    built = build("executorch-portable", lambda x, image: (x.cumsum(0), image.cumsum(1)), inputs)
    with pytest.raises(Unsupported, match=r"^aten::cumsum.out: .*\nFX nodes: cumsum_1\n"):
        built.load()(*inputs)


def test_a_bad_index_is_an_error_with_the_runtimes_words(build):
    table = torch.ones(3, 2)
    built = build("executorch-portable", torch.embedding, (table, torch.tensor([0])))
    with pytest.raises(RuntimeError, match=r"^aten::embedding.out: .*indices"):
        built.load()(table, torch.tensor([3]))


def test_a_size_without_a_bound_is_refused_with_the_cure(build):
    dynamic = ({0: torch.export.Dim.DYNAMIC},)
    built = build("executorch-portable", torch.sin, (torch.ones(4),), dynamic=dynamic)
    with pytest.raises(Unsupported, match="needs an upper bound"):
        built.load()(torch.ones(9))


def test_operators_without_out_variants_are_named(build):
    @torch.library.custom_op("runparity_test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    message = "Missing out variants: runparity_test::twice\nFX nodes: twice$"
    with pytest.raises(Unsupported, match=message):
        build("executorch-portable", lambda x: twice(x.sin()), (torch.ones(2),))


@pytest.mark.coreml
@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac executes it")
def test_the_core_ml_delegate_lowers_and_does_not_execute(build):
    built = build("executorch-coreml", torch.nn.Linear(4, 4), (torch.ones(1, 4),))
    assert {operator.delegated for operator in built.operators} == {True}
    with pytest.raises(CannotExecute, match="macOS"):
        built.load()


def test_quantised_operators_run_on_the_kernels_of_the_wheel(build):
    import torch.ao.quantization.fx._decomposed

    def function(x):
        library, settings = torch.ops.quantized_decomposed, (0.25, 3, -128, 127, torch.int8)
        return library.dequantize_per_tensor(library.quantize_per_tensor(x, *settings), *settings)

    inputs = (torch.tensor([0.3, -7.1, 100.0]),)
    built = build("executorch-portable", function, inputs)
    built.assert_agrees(inputs, rtol=0, atol=0)
    assert "do_quant_fusion_and_const_prop" in built.notes
    assert "do_quant_fusion" not in build("executorch-portable", torch.neg, inputs).notes


@pytest.mark.parametrize(
    ("own", "torch_release", "cure"),
    [
        ("1.5.1", "2.11.0", "'executorch<1.4' torch==2.11.0"),
        ("1.3.1", "2.13.0", "'executorch>=1.4'"),
    ],
)
def test_a_wheel_for_another_torch_is_unavailable(
    make_runner, monkeypatch, own, torch_release, cure
):
    runner = make_runner("executorch-portable")
    monkeypatch.setattr(
        "importlib.metadata.version", {"executorch": own, "torch": torch_release}.get
    )
    assert cure in runner.unavailable()

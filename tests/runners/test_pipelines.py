"""Options for the toolchains' pipelines, and what the adapters tell of their passes."""

import pytest
import torch

from runparity import UsageError

X = (torch.arange(6.0).view(2, 3),)


class Folding(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([1.0, 2, 3]))

    def forward(self, x):
        return ((x * self.gain.exp() + 1).relu(),)


def fired(runner, folder):
    runner.recipe = next(iter(runner.recipes), "")
    passes = runner.passes(torch.export.export(Folding(), X), folder)
    return {each.name for each in passes if each.changed}


@pytest.mark.tvm
def test_only_the_fused_pipeline_fuses_and_folds(make_runner, build, tmp_path):
    rewrites, fused = {"FuseOps", "FoldConstant"}, make_runner("tvm-llvm-fused")
    assert not rewrites & fired(make_runner("tvm-llvm"), tmp_path)
    assert rewrites <= fired(fused, tmp_path)
    assert "FoldConstant" in fired(make_runner("tvm-llvm", transforms="FoldConstant"), tmp_path)
    build("tvm-llvm-fused", Folding().forward, X).assert_agrees(X)
    fused.transforms = ["FoldKonstant"]
    assert "no pass 'FoldKonstant'" in fused.unavailable()


@pytest.mark.iree
def test_o3_evaluates_constants_unless_that_is_left_out(make_runner, build, tmp_path):
    from runparity.runners.iree._passes import _SWITCHES, without

    runner = make_runner("iree-cpu-o3")
    assert "iree-consteval-jit-globals" in fired(runner, tmp_path)
    runner.flags = without(_SWITCHES, runner.flags)
    rest = fired(runner, tmp_path)
    assert "convert-torch-to-linalg" in rest
    assert "iree-consteval-jit-globals" not in rest
    build("iree-cpu-o3", torch.sin, X).assert_agrees(X)


@pytest.mark.executorch
def test_executorch_takes_passes_and_settings(make_runner, build):
    def views(x):
        return x.view(6).view(3, 2).sin()

    fuse = "executorch.backends.transforms.fuse_view_copy:FuseViewCopyTransform"
    built = build(
        "executorch-portable", views, X, transforms=[fuse], config={"remove_view_copy": False}
    )
    built.assert_agrees(X)
    assert [op.name for op in built.operators] == ["aten.view_copy.default", "aten.sin.default"]
    assert "FuseViewCopyTransform()" in built.runner.bare_calls([], [])
    built.runner.config = {"remove_views": False}
    assert "remove_views" in built.runner.unavailable()
    with pytest.raises(UsageError, match="module:Class"):
        make_runner("executorch-portable", transforms=["FuseViewCopyTransform"])


@pytest.mark.executorch
def test_xnnpack_gets_the_transforms_of_its_guide(build):
    built = build("executorch-xnnpack", lambda x: x.expand(2, 3) + x, X)
    assert [(op.name, op.delegated) for op in built.operators] == [("aten.add.Tensor", True)]

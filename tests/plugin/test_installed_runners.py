"""Without --runner, the runners that are installed run."""

from types import SimpleNamespace

import pytest

from runparity._setup.config import load_config
from runparity._setup.runners import choose_runners


def chosen(installed, config=None):
    def describe(spec):
        return SimpleNamespace(unavailable=spec.name not in installed, managed={})

    pool = SimpleNamespace(describe=describe)
    return [spec.name for spec in choose_runners([], load_config(config), pool, newest=False)]


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [(["onnxruntime-cpu"], ["onnxruntime-cpu"]), (["onnxruntime-cpu", "iree-cpu"], ["iree-cpu"])],
)
def test_the_installed_defaults_run_or_else_the_other_installed_ones(installed, wanted):
    assert chosen(installed) == wanted


def test_a_users_own_defaults_stay_although_they_are_missing(tmp_path):
    (file := tmp_path / "runparity.toml").write_text('default_runners = ["tvm-llvm"]')
    assert chosen(["onnxruntime-cpu"], str(file)) == ["tvm-llvm"]

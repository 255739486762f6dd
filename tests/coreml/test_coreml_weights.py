"""The option `weights`, on the real coremltools."""

import pytest
import torch
from runparity.runners.coreml import CoreMLSim

from runparity import Rng
from runparity._api.runner import read_facts

pytestmark = pytest.mark.coreml

X = Rng(1).normal(3, 67)
ORDINARY = Rng(2).normal(37, 67)
ON_A_GRID = (ORDINARY / ORDINARY.abs().amax(1, keepdim=True) * 7).round() / 8 + 0.0


def compressed(folder, weights, matrix):
    layer = torch.nn.Linear(*matrix.T.shape, bias=False).requires_grad_(False).eval()
    layer.weight.copy_(matrix)
    runner = CoreMLSim(weights=weights)
    runner.compile(torch.export.export(layer, (X,)), folder)
    return runner.load(folder)(X)[0], read_facts(folder)[0][-1]


@pytest.mark.parametrize("weights", ["int4", "palette-unique"])
def test_weights_on_the_grid_are_compressed_without_loss(tmp_path, weights):
    result, note = compressed(tmp_path, weights, ON_A_GRID)
    assert note == f"weights={weights} compressed 1 of the weights, without loss"
    torch.testing.assert_close(result, X @ ON_A_GRID.T)


def test_k_means_finds_the_values_of_a_small_grid(tmp_path):
    result, note = compressed(tmp_path, "palette4", ON_A_GRID)
    assert note.startswith("weights=palette4 compressed 1 of the weights")
    torch.testing.assert_close(result, X @ ON_A_GRID.T, rtol=0, atol=1e-3)


def test_a_loss_is_in_the_answer_and_in_the_note(tmp_path):
    result, note = compressed(tmp_path, "int8", ORDINARY)
    assert "1 with loss" in note
    exact = X @ ORDINARY.T
    assert 1e-3 < (result - exact).norm() / exact.norm() < 3e-2


def test_a_cell_says_when_nothing_was_compressed(tmp_path):
    assert compressed(tmp_path, "int8", ORDINARY[:4])[1] == "weights=int8 compressed no weight"


def test_an_unknown_compression_names_the_known_ones():
    with pytest.raises(Exception, match="palette4"):
        CoreMLSim(weights="int3")

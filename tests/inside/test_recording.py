"""A recorded call gives the model's answer again, also for other inputs."""

import pytest
import torch
from torch import nn

from runparity._cases.flatten import Arguments, Flat
from runparity._inside.layouts import layouts_of
from runparity._inside.recording import record


def writes_through_views(x):
    y = x * 2
    row = y[0]
    y[:, 1:3] = y[:, 1:3].sigmoid()
    gathered = torch.zeros(4, 6)
    gathered[1:3] += y[2:]
    return gathered, row + 1


def changes_a_constant(x):
    count = torch.ones(6)
    y = x * count
    count += 1
    return y + count


def views_of_other_layouts(x):
    return (x.t().contiguous().view(3, 8).chunk(2, 1)[1].relu_(), x.max(1).values)


torch.manual_seed(0)
MODELS = {
    "writes": (writes_through_views, (4, 6)),
    "constant": (changes_a_constant, (4, 6)),
    "views": (views_of_other_layouts, (4, 6)),
    "encoder": (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), (1, 5, 8)),
    "norms": (nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, affine=True)), (2, 4, 5)),
    "transposed": (nn.ConvTranspose1d(4, 6, 3, groups=2), (1, 4, 5)),
    "gru": (nn.GRU(4, 6, 2, bidirectional=True).eval(), (3, 1, 4)),
    "lstm": (nn.LSTM(4, 6).eval(), (3, 1, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_tape_runs_on_other_inputs(name):
    model, shape = MODELS[name]
    first, second = torch.randn(2, *shape)
    flat = Flat(model, Arguments((first,)))
    tape, _ = record(flat, (first,))
    with torch.no_grad():
        played = tape.resume(dict.fromkeys(tape.inputs, second), -1)
        again = [values[step.index] for step, values in played if step.role == "output"]
        torch.testing.assert_close(again, list(flat(second)))


def test_choices_that_decide_sizes_stay_as_they_were():
    x = torch.tensor([1.0, -1.0, 2.0])
    tape, _ = record(Flat(lambda x: x[x > 0].view(2, 1), Arguments((x,))), (x,))
    *_, (step, values) = tape.resume(dict.fromkeys(tape.inputs, torch.tensor([3.0, 4, 5])), -1)
    assert values[step.index].tolist() == [[3.0], [5.0]]
    assert any(step.is_open for step in tape.steps.values())


@pytest.mark.parametrize(
    "in_file",
    [
        lambda x: x.permute(1, 2, 0),
        lambda x: x.permute(1, 2, 0).reshape(20, 6),
        lambda x: x.reshape(2, 3, 4, 5).transpose(1, 2),
    ],
)
def test_a_layout_leads_both_ways(in_file):
    own = torch.randn(6, 4, 5)
    theirs = in_file(own).contiguous()
    layouts = layouts_of(tuple(own.shape), tuple(theirs.shape))
    found = [each for each in layouts if torch.equal(each.arranged(theirs, own.shape), own)]
    assert found
    assert all(torch.equal(each.as_in_file(own, theirs.shape), theirs) for each in found)

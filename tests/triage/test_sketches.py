"""A sketch, written as Python and exported again, is the same program."""

import pytest
import torch

from harness import job_of
from runparity import Cell
from runparity._cases.suites import find_rows
from runparity._engine.subject import Subject
from runparity._graph.cutting import cut, exposed
from runparity._graph.literals import Literals
from runparity._graph.reading import read_sketch
from runparity._triage.case_file import case_file


def check_round_trip(row, path):
    subject = Subject(row, 600)
    sketch = read_sketch(subject, subject.vectors[0].name)
    cell = Cell(id="", case="", dtype="", runner="any", status="mismatch", message='"""\rx = (')
    literals = Literals(path)
    literals.write(case_file(sketch, literals, subject, cell, cell))
    again = Subject(find_rows([str(path)])[0][0], 600)
    assert again.ops == subject.ops
    expected, actual = (each.run_eager(each.vectors[0]) for each in (subject, again))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    for variation in (exposed(sketch), cut(sketch, sketch.operators, apart=True)):
        assert [*variation.walk(variation.samples[-1])]


@pytest.mark.slow
def test_a_sample_of_the_shipped_suites(tmp_path):
    rows = find_rows(["smoke"])[0][::2] + find_rows(["ops"])[0][::29]
    for index, row in enumerate(rows):
        check_round_trip(row, tmp_path / f"case_{index}.py")


def test_attention_with_a_mask_made_on_the_spot(tmp_path):
    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = torch.nn.MultiheadAttention(16, 2).eval()

        def forward(self, x):
            steps = torch.arange(len(x), device=x.device)
            mask = (steps[:, None] < steps) & (steps > 0)
            return self.heads(x, x, x, attn_mask=mask, need_weights=False)[0]

    check_round_trip(job_of(lambda: (Attention(), (torch.randn(3, 16),))), tmp_path / "case.py")
    assert (tmp_path / "case.bin").exists()

"""Agreement of a detector's boxes."""

import pytest
import torch

from runparity._api.tasks import Requirement
from runparity._judge.agreement import Meter

CAT, DOG = [10.0, 10.0, 50.0, 50.0], [60.0, 60.0, 90.0, 100.0]


def listed(*boxes):
    corners, labels, scores = zip(*boxes, strict=True)
    return [torch.tensor(corners), torch.tensor(labels), torch.tensor(scores)]


def agreement(own, other):
    meter = Meter("detector", [Requirement.parse("boxes>=1")], "reference")
    meter.add("image", [own], [other], None)
    (figure,) = (figure for figure in meter.figures() if figure.name == "boxes")
    return figure.value, figure.predictions


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        ([(DOG, 2, 0.8), (CAT, 1, 0.9)], (1, 4)),
        ([(CAT, 1, 0.9)], (2 / 3, 3)),
        ([(CAT, 1, 0.9), (DOG, 1, 0.8)], (0.5, 4)),
        # It has only fallen a little below the threshold.
        ([(CAT, 1, 0.9), (DOG, 2, 0.2)], (1, 3)),
    ],
)
def test_boxes_agree_in_any_order_and_by_class(other, wanted):
    assert agreement(listed((CAT, 1, 0.9), (DOG, 2, 0.8)), listed(*other)) == pytest.approx(wanted)


def test_anchors_that_overlap_count_once_and_a_moved_box_does_not_agree():
    anchors = torch.zeros(1, 6, 20)
    anchors[0, :, :3] = torch.tensor([30.0, 30.0, 40.0, 40.0, 0.9, 0.1])[:, None]
    anchors[0, 0, 1:3] += 1
    moved = anchors.clone()
    moved[0, 0] += 30
    assert agreement([anchors], [anchors]) == (1, 2)
    assert agreement([anchors], [moved]) == (0, 2)

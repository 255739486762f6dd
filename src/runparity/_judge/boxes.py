"""A detector's boxes, from the outputs that detectors usually have."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# What the usual tools show, suppress and count as the same box: ultralytics and PASCAL VOC.
_CONFIDENT, _SUPPRESSED, _SAME = 0.25, 0.7, 0.5
# A box just above the threshold may fall just below it, and is still the same box.
_POSSIBLE = _CONFIDENT / 2
_MOST_BOXES = 1000
_CORNERS, _WITH_SCORE_AND_CLASS = 4, 6


class Boxes(NamedTuple):
    """Of one image, as x1, y1, x2, y2."""

    corners: Tensor
    scores: Tensor
    classes: Tensor


def is_list_of_boxes(outputs: Sequence[Tensor]) -> bool:
    """As torchvision gives them: boxes, labels and scores of one image, however many."""
    forms = sorted((t.dim(), t.is_floating_point(), t.shape[1:]) for t in outputs)
    return forms == [(1, False, ()), (1, True, ()), (2, True, (_CORNERS,))]


def boxes_in(outputs: Sequence[Tensor]) -> list[Boxes] | None:
    """By image. None if these are no detector's outputs."""
    if is_list_of_boxes(outputs):
        classes, scores, corners = sorted(outputs, key=lambda t: (t.dim(), t.is_floating_point()))
        return [Boxes(corners.float(), scores.float(), classes)]
    tensors = [t.float() for t in outputs if t.dim() == 3 and t.is_floating_point()]
    if not tensors:
        return None
    first, *others = tensors
    if centred := [t for t in others if t.shape == (*first.shape[:2], _CORNERS)]:
        # As DETR gives them. Its last class is "nothing".
        scores, classes = first.softmax(-1)[..., :-1].max(-1)
        return list(map(Boxes, _corners(centred[0]), scores, classes))
    if first.shape[2] == _WITH_SCORE_AND_CLASS and _are_scores(first[..., 4]):
        return list(map(Boxes, first[..., :_CORNERS], first[..., 4], first[..., 5].round()))
    if _CORNERS < first.shape[1] < first.shape[2] and _are_scores(first[:, _CORNERS:]):
        # As YOLO gives them: for each anchor a centre, a size and each class's score.
        scores, classes = first[:, _CORNERS:].max(1)
        return list(map(Boxes, _corners(first[:, :_CORNERS].mT), scores, classes))
    return None


def agreeing(own: Boxes, other: Boxes) -> tuple[int, int]:
    """How many of either side's confident boxes the other side has too, and how many there are."""
    found = total = 0
    for one, rest in ((own, other), (other, own)):
        sure, possible = _suppressed(_above(one, _CONFIDENT)), _above(rest, _POSSIBLE)
        is_same = _overlaps(sure.corners, possible.corners) >= _SAME
        found += int((is_same & (sure.classes[:, None] == possible.classes)).any(1).sum())
        total += len(sure.scores)
    return found, total


def _are_scores(tensor: Tensor) -> bool:
    """A quantised score may lie a little outside."""
    return bool(((tensor >= -_POSSIBLE) & (tensor <= 1 + _POSSIBLE)).all())


def _corners(centred: Tensor) -> Tensor:
    centre, size = centred.split(2, -1)
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def _above(boxes: Boxes, threshold: float) -> Boxes:
    order = boxes.scores.argsort(descending=True)[: int((boxes.scores >= threshold).sum())]
    return Boxes(*(tensor[order] for tensor in boxes))


def _suppressed(boxes: Boxes) -> Boxes:
    """Without those that a likelier box of their class covers."""
    corners, _, classes = boxes = Boxes(*(tensor[:_MOST_BOXES] for tensor in boxes))
    covers = (_overlaps(corners, corners) > _SUPPRESSED) & (classes[:, None] == classes)
    kept = ~covers.triu(1).any(0)
    return Boxes(*(tensor[kept] for tensor in boxes))


def _overlaps(one: Tensor, other: Tensor) -> Tensor:
    """Intersection over union. Two boxes without an area agree if they are equal."""
    a, b = one[:, None], other[None]
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    areas = sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b))
    return torch.where((a == b).all(-1), 1.0, shared / (areas - shared))

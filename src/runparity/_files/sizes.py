"""The sizes at which a file is to be tried."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from runparity._api.artifacts import Port
from runparity._files.links import Link

# Of each of the model's inputs.
Shapes = list[list[int]]
# An input of the model, and one of its axes.
_Place = tuple[int, int]
# An odd step shows padding that was worked out for even sizes. Many models of images take only
# multiples of 32.
_STEPS = (3, 32)


def fixed_shapes(links: Sequence[Link], shapes: Shapes) -> Shapes:
    """The nearest that the file takes."""
    fixed = [list(shape) for shape in shapes]
    for each in (each for each in links if not each.takes(shapes[each.index])):
        port = each.port
        for axis, size in enumerate(port.shapes[0] if port.shapes else port.shape or ()):
            place = each.index, each.own_axis(axis)
            low, high = port.limits[axis] if port.limits else (1, None)
            if len(port.shape or ()) == len(own := shapes[each.index]):
                fixed = _with(fixed, [place], size or max(low, min(own[place[1]], high or 2**62)))
    return _followed(links, shapes, fixed)


def further_shapes(
    links: Sequence[Link], start: Shapes, seen: Sequence[Shapes]
) -> Iterator[list[Shapes]]:
    """For each listed shape, and each axis on which no size has varied: the choices, best first."""
    listed = [each for each in links if each.port.shapes]
    for number in range(max((len(each.port.shapes) for each in listed), default=0)):
        shapes = start
        for each in (each for each in listed if each.port.shapes[number:]):
            for axis, size in enumerate(each.port.shapes[number]):
                shapes = _with(shapes, [(each.index, each.own_axis(axis))], size)
        yield [_followed(links, start, shapes)]
    free = {
        (each.index, each.own_axis(axis)): next(iter(each.port.axes[axis:]), "")
        for each in links
        if len(each.port.shape or ()) == len(start[each.index]) and not each.port.shapes
        for axis, size in enumerate(each.port.shape or ())
        if size is None and _may_vary(each.port, axis, start[each.index][each.own_axis(axis)])
    }
    highest = [high for each in links for _, high in each.port.limits if high]
    done: set[_Place] = set()
    for place, name in free.items():
        size = start[place[0]][place[1]]
        if place in done or any(shapes[place[0]][place[1]] != size for shapes in seen):
            continue
        equal = [other for other in free if start[other[0]][other[1]] == size]
        alike = [other for other in equal if other[1] == place[1] or (name and free[other] == name)]
        done |= {*alike}
        larger = [size + 1] if size == 1 else [size + step for step in _STEPS]
        near = [high for high in highest if size < high < 2 * size]
        sizes = filter(None, dict.fromkeys([*larger, 2 * size, *near, size - 1, size // 2]))
        groups = [alike] if alike == equal else [alike, equal]
        choices = (_followed(links, start, _with(start, g, n)) for n in sizes for g in groups)
        yield [each for each in choices if all(link.takes(each[link.index]) for link in links)]


def resized(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Cut, or repeated from its beginning, so that it holds only values that the model takes."""
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size) % max(tensor.shape[axis], 1))
    return tensor


def _may_vary(port: Port, axis: int, size: int) -> bool:
    """A file that records only the highest sizes does not say that a lower one will do."""
    low, high = port.limits[axis] if port.limits else (1, None)
    return bool(low) or size != high


def _with(shapes: Shapes, places: Sequence[_Place], size: int) -> Shapes:
    return [
        [size if (index, axis) in places else own for axis, own in enumerate(shape)]
        for index, shape in enumerate(shapes)
    ]


def _followed(links: Sequence[Link], before: Shapes, after: Shapes) -> Shapes:
    """An input of which the file says nothing, such as a mask, keeps the sizes that it shared."""
    told = {each.index for each in links if each.port.shape is not None}
    changes = {
        (axis, old): new
        for index in told
        for axis, (old, new) in enumerate(zip(before[index], after[index], strict=True))
    }
    return [
        shape if index in told else [changes.get(pair, pair[1]) for pair in enumerate(shape)]
        for index, shape in enumerate(after)
    ]

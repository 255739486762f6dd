"""The texts that PyTorch and a runtime write, and why they part."""

from collections.abc import Callable, Sequence

import torch

from runparity._api.task_records import Generation
from runparity._api.vocabulary import Status
from runparity._judge.agreement import divergence
from runparity._judge.oracle import References

_Calls = Sequence[Sequence[torch.Tensor]]


def generation_of(
    decode: Callable[[list[int]], str],
    expected: References,
    led: _Calls,
    free: _Calls,
    status_of_call: Callable[[int], Status],
) -> Generation:
    """Each call gives logits, then a token. `led` got PyTorch's tokens, and `free` its own."""
    logits = [call[0].eager for call in expected]
    own, other = [int(call[1].eager) for call in expected], [int(call[1]) for call in free]
    words = logits[0].numel()

    def text(tokens: list[int]) -> str:
        """A wrong token may lie outside the vocabulary."""
        known = next((i for i, token in enumerate(tokens) if not 0 <= token < words), len(tokens))
        return decode(tokens[:known]) + "".join(f"<{token}>" for token in tokens[known : known + 1])

    pairs = zip(logits, led, strict=False)
    kl = [divergence(wanted.double(), call[0].double()).item() for wanted, call in pairs]
    found = Generation(expected=text(own), actual=text(other), tokens=len(other), kl=kl)
    at = next((i for i, pair in enumerate(zip(own, other, strict=False)) if len({*pair}) > 1), None)
    if at is not None:
        scores = logits[at].double().flatten()
        found.parts_at, found.choices = at, [text([own[at]]), text([other[at]])]
        found.status = status_of_call(at) if at < len(led) else "inconclusive"
        if 0 <= other[at] < words:
            found.margin = (scores[own[at]] - scores[other[at]]).item()
    return found

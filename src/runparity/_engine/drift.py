"""How far a sequence of calls strays when the runtime gets its own outputs back."""

from collections.abc import Sequence

import torch

from runparity._api.records import Drift
from runparity._engine.column import Response
from runparity._judge.accuracy import snr
from runparity._judge.oracle import References


def drift_of(expected: References, response: Response) -> Drift:
    """It judges nothing: after a near tie, an honest runtime takes another path."""
    drift = Drift(calls=len(response.outputs))
    for call, (references, outputs) in enumerate(zip(expected, response.outputs, strict=False)):
        eager = [reference.eager for reference in references]
        drift.snr_db.append(snr(eager, outputs))
        if drift.parts_at is None and not _has_same_integers(eager, outputs):
            drift.parts_at = call
    return drift


def _has_same_integers(eager: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> bool:
    return all(
        own.is_floating_point() or own.is_complex() or own.tolist() == other.tolist()
        for own, other in zip(eager, outputs, strict=False)
    )

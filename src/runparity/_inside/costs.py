"""What the model's outputs would lose if only one layer erred as the file's does."""

from collections.abc import Sequence

from torch import Tensor

from runparity._inside.examination import Row
from runparity._inside.looking import worst_db
from runparity._inside.tape import Tape

# Each costs half a run of the model on average, so only the layers that lose most are tried.
_MOST_TRIED = 16


def measure_costs(tape: Tape, rows: Sequence[Row], most: int = _MOST_TRIED) -> None:
    measured = [row for row in rows if row.match and row.layer.own.delivered_db is not None]
    measured.sort(key=lambda row: (row.layer.status != "mismatch", row.layer.own.delivered_db))
    chosen = {row.steps[-1]: row for row in measured[:most]}
    wanted = set(tape.outputs)
    clean = {step: values[step.index] for step, values in tape.play() if step in wanted}
    for step, values in tape.play():
        if (row := chosen.get(step)) and row.match and row.stretch:
            error = row.match.load() - row.stretch().own
            erring: dict[int, Tensor] = {**values, step.index: values[step.index] + error}
            found = {**clean, step: erring[step.index]}
            found |= {s: v[s.index] for s, v in tape.resume(erring, step.index) if s in wanted}
            row.layer.cost_db = worst_db([*clean.values()], [found[each] for each in clean])

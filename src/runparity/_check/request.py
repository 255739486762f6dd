"""What `runparity check` was asked, apart from the options of its run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runparity._check.source import Source
from runparity._workers.specs import Found

ENCODER, DECODER = "encoder", "decoder"


@dataclass
class Request:
    """`files` are the artifacts, each as the fields of a `Found`. `mapping` is --map."""

    source: Source
    inputs: Sequence[str | Source] = ()
    require: Sequence[str] = ()
    files: Sequence[dict[str, Any]] = ()
    mapping: dict[str, str] = field(default_factory=dict)
    # The rows that an artifact takes at once, if that is fixed.
    batch: int = 0
    keep: str = ""
    prompt: str = ""
    generate: int = 0
    # The programs that make up the model, each a row, if there are several.
    parts: Sequence[str] = ()

    def files_of(self, part: str) -> list[Found]:
        every = list(map(Found.model_validate, self.files))
        return [found for found in every if not part or part_of(found, self.parts) == part]

    @property
    def is_held(self) -> bool:
        """Whether some of it is in the caller's hands, so that no file can name it."""
        return self.source.kind == "held" or any(isinstance(i, Source) for i in self.inputs)

    def options(self) -> dict[str, Any]:
        """The further keywords of `declare`."""
        given = {k: v for k, v in vars(self).items() if k not in ("source", "inputs")}
        return {name: value for name, value in given.items() if value}


def is_decoder(found: Found) -> bool:
    return any(port.name == "encoder_hidden_states" for port in found.inputs or ())


def part_of(found: Found, parts: Sequence[str]) -> str:
    if found.method in parts:
        return found.method
    return DECODER if is_decoder(found) else ENCODER


def parts_among(files: Sequence[Found]) -> list[str]:
    """Several methods of one file, or an encoder's file with a decoder's."""
    addresses = {found.address: found for found in files}.values()
    if len({found.files[0].path for found in addresses}) < len(addresses):
        return list(dict.fromkeys(found.method for found in files))
    return [ENCODER, DECODER] if len(set(map(is_decoder, files))) > 1 else []

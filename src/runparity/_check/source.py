"""What the MODEL of `runparity check` names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runparity._base.dtypes import NATIVE
from runparity._base.errors import UsageError

_FORMS = "Give FILE.pt2, FILE.py:function or hf:NAME."
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


@dataclass(frozen=True)
class Source:
    """`place` is an absolute path, or a name on the hub. A "held" one has its function in hand."""

    kind: Literal["program", "function", "hub", "held"]
    place: str
    function: str = ""
    held: Any = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        """Spelled so that it names the same model from any folder."""
        if self.kind == "hub":
            return f"hf:{self.place}"
        return ":".join(filter(None, [self.place, self.function]))

    @property
    def name(self) -> str:
        """For the case: one word to a shell and to -k."""
        path = Path(self.place)
        name = (
            self.function
            if self.kind == "held"
            else (
                path.name
                if self.kind == "hub"
                else ".".join(filter(None, [path.stem, self.function]))
            )
        )
        return re.sub(r"[^\w.+-]+", "_", name).lstrip("-") or "model"

    def dtypes(self, asked: list[str]) -> list[str]:
        """A checkpoint's dtype is only how it is stored, so the hub's models start as float32."""
        for dtype in asked:
            if dtype != NATIVE and "float" not in dtype:
                raise UsageError(
                    f"--dtype {dtype}: a model is cast to a floating dtype, such as float16. To "
                    "quantise it, do that in a function and give FILE.py:function."
                )
        return list(dict.fromkeys(asked)) or ["float32" if self.kind == "hub" else NATIVE]


def parse_source(written: str) -> Source:
    if written[:3].lower() == "hf:":
        return Source("hub", _hub_place(written[3:].strip()))
    if named := _file_and_function(written):
        return Source("function", _existing(named[0]), named[1])
    path = Path(written.removesuffix(":")).expanduser()
    if path.suffix.lower() == ".py":
        raise UsageError(f"{written} names no function. Write it as {path}:my_model.")
    if path.suffix.lower() == ".pt2":
        return Source("program", _existing(written))
    if (path / "config.json").is_file() or (
        _HUB_NAME.fullmatch(written) and not _is_file_name(path)
    ):
        raise UsageError(f"{written} is no model's file. For Hugging Face write hf:{written}.")
    _existing(written)
    raise UsageError(
        f"{written} is not a model that check reads. {_FORMS} A .pt2 comes from "
        "torch.export.save, and a function can load any other file."
    )


def function_in(written: str) -> Source | None:
    """What --inputs names, if that is FILE.py:function."""
    if not (named := _file_and_function(written)):
        if written.lower().removesuffix(":").endswith(".py"):
            raise UsageError(f"--inputs {written} names no function. Write FILE.py:my_batches.")
        return None
    file, function = named
    if not (path := Path(file).expanduser()).is_file():
        raise UsageError(f"there is no file {file} for --inputs. Check the path.")
    return Source("function", str(path.absolute()), function)


def _file_and_function(written: str) -> tuple[str, str] | None:
    file, _, function = written.rpartition(":")
    return (file, function) if file.lower().endswith(".py") and function else None


def _is_file_name(path: Path) -> bool:
    return path.exists() or path.suffix[1:].isalpha()


def _existing(written: str) -> str:
    path = Path(written).expanduser()
    if not path.is_file():
        raise UsageError(f"there is no file {written}. {_FORMS}")
    return str(path.absolute())


def _hub_place(name: str) -> str:
    folder = Path(name).expanduser()
    if name and (folder / "config.json").is_file():
        return str(folder.resolve())
    if name and folder.exists():
        raise UsageError(f"{name} holds no config.json. Name a folder that save_pretrained wrote.")
    if not _HUB_NAME.fullmatch(name):
        raise UsageError(
            f"hf:{name} is neither a folder nor a name on the hub, such as hf:OWNER/MODEL. "
            "Check the path."
        )
    return name

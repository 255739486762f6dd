"""runparity.toml, or [tool.runparity] in pyproject.toml."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from runparity._base.errors import UsageError
from runparity._base.files import Table, canonical_key, read_text, read_toml, validate
from runparity._base.plugins import data_folder
from runparity._base.sizes import parse_size
from runparity._runs.defects.catalogue import Catalogue, load_catalogue
from runparity._setup.device_table import DeviceTable

CONFIG_FILE = "runparity.toml"
_PYPROJECT = "pyproject.toml"


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_bytes(value: Any) -> int:
    try:
        return parse_size(value)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _as_runner_tables(value: Any) -> Any:
    if isinstance(value, list | str):
        raise ValueError("this holds [runners.NAME] tables. List runners in default_runners.")
    return value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Size = Annotated[int, BeforeValidator(_as_bytes)]


class RunnerTable(Table):
    """`use` is what --runner takes, or `module:Class`. Left out, it is the table's own name."""

    use: str | None = None
    python: str | None = None
    device: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)


class FuzzSource(Table):
    """Each round of a hunt takes `rows` of a suite's, with all of `tags` and none of `without`."""

    rows: int = Field(1, ge=0, le=100)
    tags: Names = Field(default_factory=list)
    without: Names = Field(default_factory=list)


class Config(Table):
    default_suites: Names = Field(default_factory=list)
    default_runners: Names = Field(default_factory=list)
    further_runners: Names = Field(default_factory=list)
    optional_suites: Names = Field(default_factory=list)
    optional_tags: Names = Field(default_factory=list)
    fuzz_from: dict[str, FuzzSource] = Field(default_factory=dict)
    baseline: Names | None = None
    defects: Names = Field(default_factory=list)
    tolerances: str | None = None
    cell_timeout: float | None = Field(None, gt=0)
    memory_limit: Size | None = None
    cache_size: Size | None = None
    runners: Annotated[dict[str, RunnerTable], BeforeValidator(_as_runner_tables)] = Field(
        default_factory=dict
    )
    devices: dict[str, DeviceTable] = Field(default_factory=dict)
    _folder: Path = Path()
    _names_runners: bool = False

    @property
    def names_runners(self) -> bool:
        """Whether `default_runners` is the user's own choice."""
        return self._names_runners

    def path(self, written: str) -> Path:
        """Paths in the file are relative to the file."""
        return self._folder / Path(written).expanduser()

    def catalogue(self) -> Catalogue:
        return load_catalogue(map(self.path, self.defects))

    def path_or_name(self, written: str) -> str:
        return str(self.path(written)) if self.path(written).exists() else written


def load_config(path: str | None = None) -> Config:
    """The named file or else the nearest, from the current folder upwards, over the defaults."""
    file = Path(path).expanduser() if path else _find()
    written = _settings_in(file) if file else {}
    given = set(map(canonical_key, written))
    shipped = read_toml(data_folder() / "defaults.toml")
    defaults = {key: value for key, value in shipped.items() if key not in given}
    config = validate(Config, {**defaults, **written}, file)
    config._folder = (file.parent if file else Path()).absolute()
    config._names_runners = "default_runners" in given
    return config


def _find() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / CONFIG_FILE).is_file():
            return folder / CONFIG_FILE
        pyproject = folder / _PYPROJECT
        if pyproject.is_file() and "tool.runparity" in read_text(pyproject).lower():
            return pyproject
    return None


def _settings_in(file: Path) -> dict[str, Any]:
    document = read_toml(file)
    tools = next((value for key, value in document.items() if key.lower() == "tool"), None)
    if not isinstance(tools, dict):
        return {} if file.name == _PYPROJECT else document
    return dict(next((value for key, value in tools.items() if key.lower() == "runparity"), {}))

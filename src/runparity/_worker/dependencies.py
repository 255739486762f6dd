"""What a compile relied on, for runners whose packages do not tell the whole story."""

import hashlib
import os
import sys
import tempfile
from typing import Any

_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_NOT_INPUTS = ("/proc/", "/sys/", "/dev/", os.path.dirname(os.__file__) + "/lib-dynload/")
_OWN_VARIABLES = ("TMPDIR", "PYTEST_")
_MAX_HASHED_BYTES = 2**20
_SCRATCH = "runparity-"


class Dependencies:
    """Watches this process from now on: modules, files read and environment variables.

    It never forgets, since an adapter may keep what it read for an earlier compile.
    """

    def __init__(self) -> None:
        self._earlier_modules = set(sys.modules)
        self._files: set[str] = set()
        self._variables: set[str] = set()
        self._stamps: dict[str, str] = {}
        self.ran_a_program = False
        sys.addaudithook(self._hear)
        variables = self._variables

        class WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> Any:
                variables.add(name)
                return super().__getitem__(name)

        os.environ.__class__ = WatchedEnvironment

    def record(self) -> dict[str, str]:
        modules = [m for name, m in list(sys.modules.items()) if name not in self._earlier_modules]
        files = {getattr(module, "__dict__", {}).get("__file__") for module in modules}
        scratch = tempfile.gettempdir().partition(_SCRATCH)[0] + _SCRATCH
        names = [
            file
            for file in files | self._files
            if isinstance(file, str) and not file.startswith((scratch, *_NOT_INPUTS))
        ]
        names += [
            f"${name}" for name in list(self._variables) if not name.startswith(_OWN_VARIABLES)
        ]
        return {name: self._stamp(name) for name in names}

    def are_unchanged(self, recorded: dict[str, str]) -> bool:
        return all(self._stamp(name) == stamp for name, stamp in recorded.items())

    def _stamp(self, name: str) -> str:
        """Taken once, since this process goes on using what it has loaded."""
        if name not in self._stamps:
            self._stamps[name] = _stamp(name)
        return self._stamps[name]

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PROCESS_EVENTS:
            self.ran_a_program = True
        elif event in ("open", "ctypes.dlopen") and isinstance(arguments[0], str | os.PathLike):
            is_read = event != "open" or arguments[2] & os.O_ACCMODE == os.O_RDONLY
            path = os.path.abspath(arguments[0])
            if is_read and not path.endswith(".pyc") and not os.path.isdir(path):
                self._files.add(path)


def _stamp(name: str) -> str:
    if name.startswith("$"):
        # Only a digest is stored, since the value may be a secret.
        return hashlib.sha256(repr(os.environb.get(os.fsencode(name[1:]))).encode()).hexdigest()
    try:
        status = os.stat(name)
        if status.st_size > _MAX_HASHED_BYTES or not os.path.isfile(name):
            return f"{status.st_size} {status.st_mtime_ns}"
        with open(name, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return "missing"

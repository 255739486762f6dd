"""Starts a worker under any Python, with or without runparity installed. Run as a script."""

import importlib.util
import json
import sys
from importlib.machinery import ModuleSpec


class _HostPackages:
    """Finds runparity where the host has it, and nothing else of the host's environment."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        file = self._files.get(name)
        return importlib.util.spec_from_file_location(name, file) if file else None


if __name__ == "__main__":
    launch = json.loads(sys.argv[1])
    sys.meta_path.insert(0, _HostPackages(launch["packages"]))
    from runparity._service.server import main

    main(launch)

"""The options of a command that go to pytest itself."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from runparity._base.errors import UsageError


@dataclass
class PytestOptions:
    keyword: str = ""
    workers: str | None = None
    tx: Sequence[str] = ()
    exitfirst: bool = False
    junitxml: str | None = None

    @classmethod
    def take(cls, options: dict[str, Any]) -> "PytestOptions":
        """Remove these from a command's options."""
        return cls(**{field.name: options.pop(field.name) for field in fields(cls)})

    def as_arguments(self) -> list[str]:
        if self.keyword.strip():
            from runparity._setup.selection import matches_keyword  # It imports pytest.

            matches_keyword(self.keyword, [])
        if self.workers is not None and not (self.workers.isdigit() or self.workers == "auto"):
            raise UsageError(f"-n is {self.workers!r}. Give a number of workers, or auto.")
        if self.workers and self.tx:
            raise UsageError("-n and --tx conflict. For local workers add --tx 2*popen.")
        arguments = [f"--tx={spec}" for spec in self.tx]
        if self.workers not in (None, "0", "1"):
            arguments.append(f"--numprocesses={self.workers}")
        arguments += ["-pxdist.plugin"] if arguments else []
        arguments += [f"-k {self.keyword}"] if self.keyword.strip() else []
        arguments += ["--exitfirst"] if self.exitfirst else []
        return arguments + ([f"--junitxml={self.junitxml}"] if self.junitxml else [])

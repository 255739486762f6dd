"""What each pass of a compile did, for a runner's `passes`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from runparity import CannotExecute, Pass, Unsupported
from runparity.kit import ToolchainError

# How an adapter says that its toolchain did not build a program.
NOT_BUILT = (CannotExecute, ToolchainError, Unsupported)


class PassLog:
    """`wiring` gives a value that is equal for two programs only if no pass changed them."""

    def __init__(self, wiring: Callable[[Any], object], is_optional: Callable[[str], bool]) -> None:
        self._wiring, self._is_optional = wiring, is_optional
        self._passes: list[Pass] = []
        self._fault: Exception | None = None

    def of(self, compile: Callable[[], object]) -> list[Pass]:
        """The passes up to the end of the compile, or up to the toolchain's failure."""
        with suppress(*NOT_BUILT):
            compile()
        if self._fault:
            raise self._fault
        return self._passes

    def begin(self, name: str, program: Any) -> Callable[[Any], None]:
        """Call the result with what the pass made. A pass that raises stays marked as changing."""
        at, before = len(self._passes), self._wiring_of(program)
        self._passes.append(Pass(name, True, self._is_optional(name)))

        def end(result: Any) -> None:
            self._passes[at] = self._passes[at]._replace(changed=self._wiring_of(result) != before)

        return end

    def _wiring_of(self, program: Any) -> object:
        try:
            return self._wiring(program)
        except Exception as error:
            # This runs inside the toolchain, which would pass the error off as its own.
            self._fault = error
            raise

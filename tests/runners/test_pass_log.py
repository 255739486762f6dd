import pytest
from runparity.runners._pass_log import PassLog

from runparity import Pass
from runparity.kit import explained


def test_a_failed_compile_gives_the_passes_so_far():
    log = PassLog(len, lambda name: name == "fold")

    def compile():
        with explained():
            log.begin("tidy", "ab")("ba")
            log.begin("fold", "ba")("b")
            log.begin("lower", "b")
            raise RuntimeError("no kernel")

    assert log.of(compile) == [Pass("tidy", False), Pass("fold", True, True), Pass("lower", True)]


def test_an_error_of_the_watcher_does_not_pass_for_the_toolchains():
    log = PassLog(lambda program: program.nodes, bool)

    def compile():
        with explained():
            log.begin("tidy", "ab")

    with pytest.raises(AttributeError, match="nodes"):
        log.of(compile)


def test_an_error_of_the_adapter_is_raised():
    with pytest.raises(KeyError):
        PassLog(len, bool).of(lambda: {}["target"])

"""Which versions go with a release, given what an index lists."""

from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from runparity._setup.releases.companions import at_floor, in_step

INDEX = {
    "toy-runtime": ["1.0.0", "1.1.0", "1.2.0"],
    "toy-frontend": ["1.0.0"],
    "helper": ["0.1", "0.2rc1", "0.2", "0.2.post1", "1.1.0", "2.0"],
}
PIP = SimpleNamespace(
    releases=lambda name: list(map(Version, INDEX[name])),
    survey=SimpleNamespace(versions={"toy-compiler": "1.2.0", "helper": "2.0"}),
)


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("1.0.0", {"toy-runtime": "1.0.0", "toy-frontend": "1.0.0"}),
        ("1.1.0", {"toy-runtime": "1.1.0"}),
        ("1.1.3", {"toy-runtime": "1.1.0"}),
        ("1.3.0", {}),
    ],
)
def test_kin_follow_the_release_and_strangers_do_not(release, expected):
    pins = in_step("toy-compiler", Version(release), INDEX, [], PIP)
    assert {name: str(version) for name, version in pins.items()} == expected


def test_a_declared_requirement_wins_over_the_same_number():
    needs = [Requirement("Toy_Runtime>=1.2")]
    assert in_step("toy-compiler", Version("1.1.0"), ["toy-runtime"], needs, PIP) == {}
    assert at_floor(["toy-runtime"], needs, PIP) == {"toy-runtime": Version("1.2.0")}


@pytest.mark.parametrize(
    ("need", "floor"),
    [("helper>=0.2a0", "0.2"), ("helper>=0.1,!=0.1", "0.2"), ("helper", None), ("helper<2", None)],
)
def test_the_floor_is_the_oldest_final_release_that_a_bound_allows(need, floor):
    assert at_floor(["helper"], [Requirement(need)], PIP).get("helper") == (
        floor and Version(floor)
    )

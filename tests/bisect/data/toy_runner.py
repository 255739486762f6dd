"""Runners for a toolchain of one function, whose releases the tests build as wheels."""

from types import MappingProxyType

import torch

from runparity import Runner


class Undeclared(Runner):
    name = "toy"

    def compile(self, program, folder):
        import toyrt

        (folder / "offset").write_text(str(toyrt.compile()))

    def load(self, folder):
        offset = int((folder / "offset").read_text())
        return lambda x: [x + offset]


class Toy(Undeclared):
    packages = ("toyrt",)


class Paired(Undeclared):
    packages = ("toyrt", "toyrt-runtime", "toyffi")

    def preload(self):
        import toyffi  # noqa: F401


class Graph(Runner):
    """Runs the program that it is given."""

    name = "graph"
    packages = ("torch",)
    packs = True

    def compile(self, program, folder):
        # As in a fresh export. Older releases of real toolchains read it.
        assert "tensor_meta" in program.graph.find_nodes(op="placeholder")[-1].meta
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        return torch.export.load(folder / "program.pt2").module()


class Managed(Toy):
    managed = MappingProxyType({"toyrt": "1.0"})

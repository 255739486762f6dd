"""Runners that compute with PyTorch, and misbehave as the names of a program's buffers say."""

import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from runparity.runners.pytorch import Eager

import runparity


class Scripted(runparity.Runner):
    name = "scripted"
    recipes = ("first", "second")
    served = 0

    def __init__(self, diary=None):
        self.diary = diary or os.environ.get("SCRIPTED_DIARY")

    def note(self, *words):
        if self.diary:
            with open(self.diary, "a") as file:
                print(*words, file=file)

    def compile(self, program, folder):
        import torch

        names = [node.name for node in program.graph.nodes if "_do_" in node.name]
        self.note("compile", os.getpid(), len(names), self.recipe)
        for name in names:
            self.act("compile", name)
        torch.export.save(program, folder / "program.pt2")
        (folder / "names").write_text(" ".join(names))
        operators = [
            runparity.LoweredOp("add", [index], delegated=not name.endswith("undelegated"))
            for index, name in enumerate(names)
        ]
        self.record(folder, operators=operators)

    def load(self, folder):
        import torch

        self.note("load", os.getpid())
        module = torch.export.load(folder / "program.pt2").module(check_guards=False)
        names = (folder / "names").read_text().split()

        def run(*inputs):
            outputs = list(module(*inputs))
            for index, name in enumerate(names):
                if inputs[index].max() > 1000:
                    self.act("huge", name)
                if "_do_overwrite" in name:
                    inputs[index].view(-1)[1] = 7.5
                outputs[index] = self.spoil(outputs[index], name, alone=len(names) == 1)
            return outputs

        return run

    def spoil(self, output, name, alone):
        fault = name.partition("_do_")[2]
        self.served += fault == "unsteady"
        is_wrong = {
            "wrong": True,
            "overwrite_wrong": True,
            "wrong_alone": alone,
            "wrong_in_pack": not alone,
            "unsteady": self.served == 4,
        }
        return (
            output * float(os.environ.get("SCRIPTED_FACTOR", 1.01))
            if is_wrong.get(fault)
            else output
        )

    def act(self, when, name):
        if found := re.search(f"_do_{when}_(\\w+)", name):
            getattr(self, f"_{found[1]}")(name)

    def _segfault(self, name):
        os.write(2, b"last words\n")
        ctypes.string_at(0)

    def _segfault_if_used(self, name):
        Scripted.served += 1
        if Scripted.served > 1:
            ctypes.string_at(0)

    def _exit(self, name):
        sys.exit(0)

    def _orphan(self, name):
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
        self.note("child", subprocess.Popen(sleeper, start_new_session=True).pid)
        os._exit(7)

    def _hang(self, name):
        self.note("hang", os.getpid())
        while not os.environ.get("SCRIPTED_CURED"):
            time.sleep(0.1)

    def _hog(self, name):
        self.hoard = b"x" * 2**30
        time.sleep(600)

    def _leak(self, name):
        self.hoard = b"x" * 200 * 2**20

    def _flood(self, name):
        for _ in range(2000):
            os.write(2, b"chatter \xff" * 1000 + b"\n")
        print("the end")

    def _killed_tool(self, name):
        subprocess.run(["sh", "-c", "kill -ABRT $$"], check=True)

    def _wrapped_tool(self, name):
        subprocess.run(["sh", "-c", "exit 139"], check=True)

    def _raise(self, name):
        raise RuntimeError("it broke")

    def _refuse(self, name):
        raise runparity.Unsupported(f"cannot lower {name}")

    def _refuse_mutely(self, name):
        raise runparity.Unsupported("no")

    def _refuse_first(self, name):
        if self.recipe == "first":
            self._refuse(name)

    def _cannot(self, name):
        raise runparity.CannotExecute("no such device")

    def _lose(self, name):
        raise runparity.DeviceLost("unplugged")

    def _kill_gateway(self, name):
        """Kills the pytest process above this worker, the first time only."""
        import psutil

        marker = Path(f"{self.diary}.killed")
        if not marker.exists():
            marker.touch()
            parents = psutil.Process().parents()
            next(p for p in parents if "boot.py" not in " ".join(p.cmdline())).kill()
            time.sleep(600)


class Packing(Scripted):
    packs = True
    packages = ("pytest",)

    def cache_key(self):
        return os.environ.get("SCRIPTED_KEY", "")


class Heir(Packing):
    """It inherits everything but the right to be cached."""


class Plain(runparity.Runner):
    """Refuses the operators that match `refuses`. With `scribbles` it negates its last input."""

    name = "plain"

    def __init__(self, refuses="nothing", scribbles=False):
        self.refuses, self.scribbles = refuses, scribbles

    def compile(self, program, folder):
        import torch

        if any(re.search(self.refuses, str(node.target)) for node in program.graph.nodes):
            raise runparity.Unsupported(f"no {self.refuses}")
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        import torch

        module = torch.export.load(folder / "program.pt2").module()

        def run(*inputs):
            outputs = [output.clone() for output in module(*inputs)]
            if self.scribbles:
                inputs[-1].neg_()
            return outputs

        return run


class Peeking(Scripted):
    """Reads the element before its input."""

    def load(self, folder):
        import torch

        self.note("load", os.getpid())

        def run(x):
            assert x.data_ptr() % 64 == 0
            return [torch.full_like(x, ctypes.c_float.from_address(x.data_ptr() - 4).value)]

        return run


class Racing(Eager):
    """It has threads, and its 150th call is off by `error`."""

    name = "racing"

    def __init__(self, error):
        super().__init__(threads=2)
        self.error, self.calls = error, 0

    def load(self, folder):
        import torch

        run = super().load(folder)

        def racing(*inputs):
            assert torch.get_num_threads() == 2
            self.calls += 1
            return [y + self.error * (self.calls == 150) for y in run(*inputs)]

        return racing

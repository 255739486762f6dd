"""Real servers on 127.0.0.1, and configurations that name them."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
import tomlkit

from harness import wait_until
from runparity._service.adapters import make_runner
from runparity._setup.config import load_config
from runparity._setup.runners import locate_runner

AWKWARD = 'it\'s a "board" é; $(touch injected) 100%'


class Server:
    def __init__(self, folder):
        self.folder, self.log, self.process = folder, folder / "log", None
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]

    def launch(self, *command, **environment):
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **environment},
            )
        wait_until(self._listens)
        return self

    def _listens(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        """As a power cut does: nothing gets to tidy up."""
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [self.process, *self.process.children(recursive=True)]
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for process in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        act(process)
        self.process.wait()


class Sshd(Server):
    def __init__(self, folder, program):
        super().__init__(folder)
        self.program, self.keys = program, folder / AWKWARD
        self.scratch = self.keys / "scratch"
        self.scratch.mkdir(parents=True)
        for key in (folder / "host", folder / "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        shutil.copy(folder / "user", self.keys / "user")
        self.trust("host")
        (folder / "ssh_config").touch()
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n"
            f"SetEnv HOME={folder}\n"
        )
        self.table = {
            "ssh": f"{getpass.getuser()}@127.0.0.1:{self.port}",
            "identity": str(self.keys / "user"),
            "known_hosts": str(self.keys / "known hosts"),
            "ssh_config": str(folder / "ssh_config"),
            "folder": str(self.scratch),
        }

    def trust(self, key):
        entry = f"[127.0.0.1]:{self.port} {(self.folder / f'{key}.pub').read_text()}" if key else ""
        (self.keys / "known hosts").write_text(entry)

    def start(self):
        return self.launch(self.program, "-D", "-e", "-f", self.folder / "config")

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    @property
    def leftovers(self):
        return list(self.scratch.iterdir())


@pytest.fixture
def sshd(tmp_path_factory):
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or not shutil.which("ssh"):
        pytest.skip("OpenSSH is not installed. Run: scripts/fetch-device-tools")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
    server = Sshd(tmp_path_factory.mktemp("sshd"), program).start()
    yield server
    server.stop()


@pytest.fixture
def server(tmp_path):
    """A port, for a server that the test launches."""
    made = Server(tmp_path)
    yield made
    if made.process:
        made.stop()


@pytest.fixture
def python_rpc(server):
    pytest.importorskip("tvm")
    (server.folder / "tmp").mkdir()
    ports = ["--port", server.port, "--port-end", server.port + 1]
    command = [sys.executable, "-m", "tvm.exec.rpc_server", "--host", "127.0.0.1", *ports]
    return server.launch(*command, "--key", "board", TMPDIR=str(server.folder / "tmp"))


@pytest.fixture
def configure(tmp_path):
    """Write runparity.toml with the runner `subject` on a device, and return that runner's spec."""

    def configure(use, device=None, **options):
        runner = {"use": use, "options": options} | ({} if device is None else {"device": "board"})
        document = {"runners": {"subject": runner}, "devices": {"board": device or {}}}
        (tmp_path / "runparity.toml").write_text(tomlkit.dumps(document))
        return locate_runner("subject", load_config(str(tmp_path / "runparity.toml")))[0]

    return configure


@pytest.fixture
def open_runner(configure):
    """A runner in this process. The test skips if it lacks its tools."""
    opened = []

    def open_runner(use, device=None, *, or_skip=True, **options):
        spec = configure(use, device, **options)
        opened.append(runner := make_runner(spec.target, spec.options, spec.device))
        reason = runner.unavailable() if or_skip else None
        if reason and ("fetch-device-tools" in reason or "pip install" in reason):
            pytest.skip(reason)
        assert not reason
        return runner

    yield open_runner
    for runner in opened:
        runner.close()

"""A [devices.NAME] table, and the command that opens a shell there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runparity import DeviceLost, UsageError

# ssh keeps the first value of an option, so no configuration file can undo these.
_SSH_OPTIONS = (
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "BatchMode=yes",
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=6",
)


@dataclass(frozen=True)
class Device:
    """With no settings, it is this machine."""

    name: str = "local"
    ssh: str | None = None
    rpc: str | None = None
    shell: Sequence[str] = ()
    port: int | None = None
    identity: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None
    key: str = ""
    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    folder: str | None = None
    emulated: bool = False

    @property
    def transport(self) -> str:
        return "ssh" if self.ssh else "rpc" if self.rpc else "shell" if self.shell else "local"

    def shell_command(self) -> list[str]:
        """Only the word `sh` passes through the login shell, whichever that is."""
        if not self.ssh:
            return list(self.shell or ["sh"])
        options = list(_SSH_OPTIONS)
        if self.identity:
            options += [f"IdentityFile={_ssh_path(self.identity)}", "IdentitiesOnly=yes"]
        if self.known_hosts:
            options.append(f"UserKnownHostsFile={_ssh_path(self.known_hosts)}")
            options.append("GlobalKnownHostsFile=/dev/null")
        words = ["ssh", "-T", *(word for option in options for word in ("-o", option))]
        words += ["-F", self.ssh_config] if self.ssh_config else []
        words += ["-p", str(self.port)] if self.port else []
        return [*words, "--", self.ssh, "sh"]

    def lost(self, cause: str) -> DeviceLost:
        return DeviceLost(f"device {self.name} was lost: {cause.rstrip('.')}.")

    def unreachable(self, said: str) -> Exception:
        """A device that is down may come back. One that is set up wrongly will not."""
        place = f"device {self.name}"
        if "Host key verification failed" in said:
            known = self.known_hosts or "~/.ssh/known_hosts"
            if "HAS CHANGED" in said:
                return UsageError(
                    f"{place}: its host key differs from the one in {known}. Find out why, and "
                    "replace that entry only if the device was reinstalled."
                )
            return UsageError(
                f"{place}: its host key is not in {known}. Check the key's fingerprint on the "
                "device, and add the key there."
            )
        last = last_line(said) or "it gave no answer"
        if self.ssh and "Permission denied (" in said:
            return UsageError(
                f"{place}: {last} Set `identity` to a key that it accepts, or load one with "
                "ssh-add. No password is asked for."
            )
        return DeviceLost(f"{place} cannot be reached: {last.rstrip('.')}.")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:400]


def _ssh_path(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'

"""What a run asks of the engine. Imports no torch."""

from typing import Any

from pydantic import Field

from runparity._judge.policy import Policy, load_policy
from runparity._workers.settings import WorkerSettings


class EngineSettings(WorkerSettings):
    """`vectors` are the classes of vector to run, if not all.

    With `scrambles_memory` the repeats share one compile, and each finds other bytes around its
    tensors. That shows which failures come of reading there.
    """

    policy: Policy = Field(default_factory=lambda: load_policy(None))
    vectors: list[str] = Field(default_factory=list)
    repeat: int = 1
    scrambles_memory: bool = False
    # Stands for the policy's in the environment, where the jobs bring their own rules.
    rules_label: str = ""
    # The options with which the jobs were made, to be recorded as limits too.
    job_options: dict[str, Any] = Field(default_factory=dict)

    @property
    def limits(self) -> dict[str, Any]:
        own = {"vectors": self.vectors, "repeat": self.repeat}
        return {**super().limits, **own, **self.job_options}

    @property
    def policy_label(self) -> str:
        return self.rules_label or self.policy.label

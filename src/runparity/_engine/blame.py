"""Puts down to a case what goes wrong in its own code, so that no runtime is blamed for it."""

import contextlib
import traceback
import unittest
from collections.abc import Iterator

from runparity._api.vocabulary import Stage
from runparity._base.errors import HarnessFault, UsageError, describe_exception
from runparity._engine.job import Job
from runparity._workers.attempt import Failure
from runparity._workers.guard import in_pytorch

_MAX_MESSAGE = 2000


class Invalid(Failure):
    """The case itself is at fault, or asks to be skipped."""

    is_raised_by_pytorch = False


@contextlib.contextmanager
def blaming(job: Job, seconds: float, stage: Stage, what: str) -> Iterator[None]:
    with in_pytorch(job.key, job.title, stage, seconds):
        try:
            yield
        except (KeyboardInterrupt, HarnessFault, Failure):
            raise
        except BaseException as error:
            # pytest's own skip is no Exception, and only its name is public.
            if isinstance(error, unittest.SkipTest) or type(error).__name__ == "Skipped":
                raise Invalid("skipped", str(error)) from None
            is_ours = isinstance(error, UsageError)
            problem = str(error) if is_ours else f"{what}: {describe_exception(error)}"
            invalid = Invalid("invalid", f"{job.title}: {problem[:_MAX_MESSAGE]}", stage)
            invalid.details = "" if is_ours else traceback.format_exc()
            invalid.is_raised_by_pytorch = not is_ours
            raise invalid from None

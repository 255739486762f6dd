"""Keeps PyTorch's side of a user's model between runs, for the next file or runner."""

import dataclasses
import tempfile
from pathlib import Path

import torch

from runparity._api.cases import bytes_of
from runparity._api.records import Declarations
from runparity._base.tensors import digest_of
from runparity._engine.oracle import Oracle, Question
from runparity._judge.expected import Expected, References
from runparity._workers.cache import Cache
from runparity._workers.code_digest import harness_digest

_FILE = "references.pt"
# Of one sample. Larger ones would soon push the compiled programs out of the cache.
_MOST_BYTES = 2**24


class CachingOracle(Oracle):
    """By the digest of the weights, the graph and the sample."""

    def __init__(self, cache_size: int, *, is_users_model: bool) -> None:
        super().__init__(is_users_model=is_users_model)
        self._cache = Cache(cache_size)

    def expect(self, question: Question, declared: Declarations) -> References:
        if question.digest is None:
            return super().expect(question, declared)
        vector, kernels = question.vector, torch.backends.cpu.get_cpu_capability()
        facts = [harness_digest(), kernels, question.digest, question.runs, self.is_users_model]
        facts += [declared.compute_dtype, declared.weights_dtype, declared.flushes_subnormals]
        facts += [vector.category]
        key = digest_of([*facts, *(value for call in vector.calls for value in (*call, None))])
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, _FILE)
            if self._cache.fetch(key, file.parent):
                return [[Expected(**fields) for fields in call] for call in torch.load(file)]
            references = super().expect(question, declared)
            stored = [list(map(_fields, call)) for call in references]
            if bytes_of(stored) <= _MOST_BYTES:
                torch.save(stored, file)
                self._cache.store(key, {}, file.parent)
        return references


def _fields(expected: Expected) -> dict[str, object]:
    return {field.name: getattr(expected, field.name) for field in dataclasses.fields(expected)}

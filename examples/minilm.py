"""A real model as a case: `runparity run examples/minilm.py`.

It needs the extra `hf`, and downloads 90 MB from the Hugging Face hub once.
"""

import torch
from transformers import AutoModel, AutoTokenizer

from runparity import Case, Vector, case

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 32


class SentenceEncoder(torch.nn.Module):
    """Returns the states of the tokens, and their mean over each sentence at unit length."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(NAME, add_pooling_layer=False).eval()

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).to(states.dtype)
        mean = (states * weights).sum(1) / weights.sum(1)
        return states, torch.nn.functional.normalize(mean, dim=-1)


@case
def minilm() -> Case:
    tokenizer = AutoTokenizer.from_pretrained(NAME)

    def encode(*sentences: str) -> tuple[torch.Tensor, torch.Tensor]:
        batch = tokenizer(
            list(sentences),
            padding="max_length",
            truncation=True,
            max_length=TOKENS,
            return_tensors="pt",
        )
        return batch["input_ids"], batch["attention_mask"]

    sentences = encode("The ferry leaves at noon.", "Rounding errors add up over a long sum.")
    empty_and_full = encode("", "One more word, and " * TOKENS)
    return Case(
        SentenceEncoder(),
        [
            Vector("sentences", sentences),
            Vector("empty-and-full", empty_and_full, category="boundary"),
        ],
    )

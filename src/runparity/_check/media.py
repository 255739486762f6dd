"""Text, image and sound files, through a Hugging Face model's own processor."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runparity._check.hub_inputs import Shapes, end_tokens, fixed_size
from runparity._check.hub_loading import load_processor
from runparity._check.image_files import IMAGE_SUFFIXES, read_pictures
from runparity._check.model import Model, Sample, Tensors
from runparity._check.sound_files import SOUND_SUFFIXES, read_sound
from runparity._check.text_files import TEXT_SUFFIXES, read_texts

MEDIA_SUFFIXES = (*TEXT_SUFFIXES, *IMAGE_SUFFIXES, *SOUND_SUFFIXES)
DECODED_TOKENS = 16
_SPECTRA_PER_SECOND = 100

_Reader = Callable[[str, Path], Iterator[Sample]]


@dataclass
class HubMedia:
    """`network` is transformers' model. `shapes` are those that an artifact fixes.

    With `has_own_sizes`, a sample keeps its size wherever those leave it open.
    """

    place: str
    network: Any
    model: Model
    shapes: Shapes
    example: Tensors
    has_own_sizes: bool = False
    _decoded: dict[str, tuple[torch.Tensor, int]] = field(default_factory=dict)

    @property
    def suffixes(self) -> Sequence[str]:
        kinds = {"input_ids": TEXT_SUFFIXES, "pixel_values": IMAGE_SUFFIXES}
        return kinds.get(self.network.main_input_name, SOUND_SUFFIXES)

    def reader(self, files: Sequence[Path]) -> _Reader:
        """It needs all the files, since they are brought to one shape."""
        prepare = {
            TEXT_SUFFIXES: self._text,
            IMAGE_SUFFIXES: self._images,
            SOUND_SUFFIXES: self._sounds,
        }
        read = prepare[tuple(self.suffixes)](files)
        return lambda name, file: map(self._completed, read(name, file))

    def _text(self, files: Sequence[Path]) -> _Reader:
        tokenizer = load_processor("AutoTokenizer", self.place)
        fixed = fixed_size(self.shapes, "input_ids", 1)
        limit = fixed or self._at_most("input_ids", int(tokenizer.model_max_length))
        texts = (text for file in files for _, text in read_texts(file, self.model.note))
        tokenize = functools.partial(tokenizer, verbose=False)
        longest = fixed or min(max(len(tokenize(text).input_ids) for text in texts), limit)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        is_padded = "max_length" if fixed or not self.has_own_sizes else False
        padding = {"padding": is_padded, "truncation": True, "max_length": longest}
        special = set(tokenizer.all_special_ids)

        def read(name: str, file: Path) -> Iterator[Sample]:
            for number, text in read_texts(file, self.model.note):
                whole = tokenize(text).input_ids
                remarks = [f"cut to {longest:,} tokens"] if len(whole) > longest else []
                if special.issuperset(whole):
                    remarks.append("blank, since the tokenizer knows no word of it")
                given = tokenizer(text, return_tensors="pt", return_attention_mask=True, **padding)
                mask = given["attention_mask"].bool()
                given.setdefault("token_type_ids", given["input_ids"] * 0)
                place = f"{file}, line {number}"
                yield Sample(f"{name}:{number}", place, dict(given), mask, remarks=remarks)

        return read

    def _images(self, files: Sequence[Path]) -> _Reader:
        processor = load_processor("AutoImageProcessor", self.place)
        is_grey = self.example["pixel_values"].shape[1] == 1
        if is_grey:
            processor.do_convert_rgb = False
        first = next(read_pictures(files[0], is_grey)).image
        process = functools.partial(processor, return_tensors="pt")
        shape = process(first)["pixel_values"].shape
        fixed = [fixed_size(self.shapes, "pixel_values", axis) for axis in (2, 3)]

        def read(name: str, file: Path) -> Iterator[Sample]:
            for page, image, remarks in read_pictures(file, is_grey):
                given = process(image)
                if all(fixed) and list(given["pixel_values"].shape[2:]) != fixed:
                    remarks.append(f"resized to the file's {fixed[0]} by {fixed[1]}")
                    given = process(
                        image.resize(fixed[::-1]), do_resize=False, do_center_crop=False
                    )
                elif given["pixel_values"].shape != shape and not self.has_own_sizes:
                    remarks.append(f"resized to the proportions of {files[0].name}")
                    given = process(image.resize(first.size))
                where = (f"{name}:{page}", f"{file}, page {page}") if page else (name, str(file))
                yield Sample(*where, dict(given), remarks=remarks)

        return read

    def _sounds(self, files: Sequence[Path]) -> _Reader:
        extractor = load_processor("AutoFeatureExtractor", self.place)
        rate = extractor.sampling_rate
        longest = max(len(read_sound(file, rate)[0]) for file in files)
        fixed = fixed_size(self.shapes, "input_values", 1)
        # Whisper's extractor gives its window in samples, and AST's in spectra.
        spectra = getattr(extractor, "max_length", None) or math.inf
        window = getattr(extractor, "n_samples", spectra * rate / _SPECTRA_PER_SECOND)

        def read(name: str, file: Path) -> Iterator[Sample]:
            sound, remarks = read_sound(file, rate)
            length = fixed or (len(sound) if self.has_own_sizes else longest)
            if len(sound) > min(window, length):
                remarks.append(f"cut to the model's {min(window, length) / rate:g} s")
            elif len(sound) < length:
                to = "the file's length" if fixed else "the longest recording"
                remarks.append(f"padded with silence to {to}")
            padded = np.pad(sound[:length], (0, max(length - len(sound), 0)))
            given = extractor(padded, sampling_rate=rate, return_tensors="pt")
            yield Sample(name, str(file), dict(given), remarks=remarks)

        return read

    def _at_most(self, name: str, tokens: int) -> int:
        size = next(s.shape[1] for s in self.model.slots or () if s.name == name and s.shape)
        return min(tokens, getattr(size, "high", None) or tokens)

    def _completed(self, sample: Sample) -> Sample:
        """With just the inputs of the model's own example."""
        example = self.example
        tensors = {n: t.to(example[n].dtype) for n, t in sample.tensors.items() if n in example}
        if "decoder_input_ids" not in example:
            return sample._replace(tensors=tensors)
        if sample.place not in self._decoded:
            self._decoded[sample.place] = self._decode(tensors, example["decoder_input_ids"][:, :1])
        ids, count = self._decoded[sample.place]
        if self.has_own_sizes and not fixed_size(self.shapes, "decoder_input_ids", 1):
            ids = ids[:, :count]
        counted = (torch.arange(ids.shape[1]) < count)[None]
        return sample._replace(tensors={**tensors, "decoder_input_ids": ids}, counted=counted)

    @torch.no_grad()
    def _decode(self, tensors: Tensors, ids: torch.Tensor) -> tuple[torch.Tensor, int]:
        """The decoder reads what PyTorch writes, greedily. Also gives the count before its end."""
        name = "decoder_input_ids"
        length = fixed_size(self.shapes, name, 1) or self._at_most(name, DECODED_TOKENS)
        encoded, ends = self.network.get_encoder()(**tensors), end_tokens(self.network)
        while ids.shape[1] < length:
            given = {**tensors, "encoder_outputs": encoded, "decoder_input_ids": ids}
            token = self.network(**given, use_cache=False)[0][:, -1:].argmax(-1)
            if token.item() in ends:
                break
            ids = torch.cat([ids, token], 1)
        return torch.nn.functional.pad(ids, (0, length - ids.shape[1])), ids.shape[1]

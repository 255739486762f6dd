"""Text, image and WAV files, through a Hugging Face model's own processor."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runparity._base.errors import UsageError, describe_exception
from runparity._base.files import read_text
from runparity._check.hub_inputs import Shapes, fixed_size
from runparity._check.hub_loading import load_processor
from runparity._check.model import Model, Sample, Tensors

_TEXT, _SOUND = (".txt",), (".wav",)
_IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
MEDIA_SUFFIXES = (*_TEXT, *_IMAGES, *_SOUND)
DECODED_TOKENS = 16
_LONGEST_SOUND_SECONDS = 60

_Reader = Callable[[str, Path], Iterator[Sample]]


@dataclass
class HubMedia:
    """`network` is transformers' model. `shapes` are those that an artifact fixes."""

    place: str
    network: Any
    model: Model
    shapes: Shapes
    _decoded: dict[str, tuple[torch.Tensor, int]] = field(default_factory=dict)

    @property
    def suffixes(self) -> Sequence[str]:
        kinds = {"input_ids": _TEXT, "pixel_values": _IMAGES}
        return kinds.get(self.network.main_input_name, _SOUND)

    def reader(self, files: Sequence[Path]) -> _Reader:
        """It needs all the files, since they are brought to one shape."""
        prepare = {_TEXT: self._text, _IMAGES: self._images, _SOUND: self._sounds}
        read = prepare[tuple(self.suffixes)](files)
        return lambda name, file: map(self._completed, read(name, file))

    def _text(self, files: Sequence[Path]) -> _Reader:
        tokenizer = load_processor("AutoTokenizer", self.place)
        fixed = fixed_size(self.shapes, "input_ids", 1)
        limit = fixed or self._at_most("input_ids", int(tokenizer.model_max_length))
        lengths = [len(tokenizer(t, verbose=False).input_ids) for f in files for _, t in _lines(f)]
        if cut := sum(length > limit for length in lengths):
            self.model.note(f"{cut:,} of {len(lengths):,} lines were cut to {limit:,} tokens")
        longest = fixed or min(max(lengths), limit)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        padding = {"padding": "max_length", "truncation": True, "max_length": longest}

        def read(name: str, file: Path) -> Iterator[Sample]:
            for number, line in _lines(file):
                given = tokenizer(line, return_tensors="pt", return_attention_mask=True, **padding)
                mask = given["attention_mask"].bool()
                given.setdefault("token_type_ids", given["input_ids"] * 0)
                yield Sample(f"{name}:{number}", f"{file}, line {number}", dict(given), mask)

        return read

    def _images(self, files: Sequence[Path]) -> _Reader:
        processor = load_processor("AutoImageProcessor", self.place)
        first = _image(files[0])
        process = functools.partial(processor, return_tensors="pt")
        shape = process(first)["pixel_values"].shape

        def read(name: str, file: Path) -> Iterator[Sample]:
            given = process(image := _image(file))
            if given["pixel_values"].shape != shape:
                self.model.note(f"images were stretched to the proportions of {files[0].name}")
                given = process(image.resize(first.size))
            yield Sample(name, str(file), dict(given))

        return read

    def _sounds(self, files: Sequence[Path]) -> _Reader:
        extractor = load_processor("AutoFeatureExtractor", self.place)
        rate = extractor.sampling_rate
        longest = max(len(_sound(file, rate, self.model)) for file in files)
        if longest > (window := getattr(extractor, "n_samples", math.inf)):
            self.model.note(f"recordings were cut to the model's {window / rate:g} s")

        def read(name: str, file: Path) -> Iterator[Sample]:
            sound = _sound(file, rate, self.model)
            padded = np.pad(sound, (0, longest - len(sound)))
            given = extractor(padded, sampling_rate=rate, return_tensors="pt")
            yield Sample(name, str(file), dict(given))

        return read

    def _at_most(self, name: str, tokens: int) -> int:
        size = next(s.shape[1] for s in self.model.slots or () if s.name == name and s.shape)
        return min(tokens, getattr(size, "high", None) or tokens)

    def _completed(self, sample: Sample) -> Sample:
        """With just the inputs of the model's own example."""
        example = self.model.examples[0].calls[0]
        tensors = {n: t.to(example[n].dtype) for n, t in sample.tensors.items() if n in example}
        if "decoder_input_ids" not in example:
            return sample._replace(tensors=tensors)
        if sample.place not in self._decoded:
            self._decoded[sample.place] = self._decode(tensors, example["decoder_input_ids"][:, :1])
        ids, count = self._decoded[sample.place]
        counted = (torch.arange(ids.shape[1]) < count)[None]
        return sample._replace(tensors={**tensors, "decoder_input_ids": ids}, counted=counted)

    @torch.no_grad()
    def _decode(self, tensors: Tensors, ids: torch.Tensor) -> tuple[torch.Tensor, int]:
        """The decoder reads what PyTorch writes, greedily. Also gives the count before its end."""
        name = "decoder_input_ids"
        length = fixed_size(self.shapes, name, 1) or self._at_most(name, DECODED_TOKENS)
        encoded, end = self.network.get_encoder()(**tensors), self.network.config.eos_token_id
        while ids.shape[1] < length:
            given = {**tensors, "encoder_outputs": encoded, "decoder_input_ids": ids}
            token = self.network(**given, use_cache=False)[0][:, -1:].argmax(-1)
            if token.item() == end:
                break
            ids = torch.cat([ids, token], 1)
        return torch.nn.functional.pad(ids, (0, length - ids.shape[1])), ids.shape[1]


def _lines(file: Path) -> list[tuple[int, str]]:
    numbered = enumerate(map(str.strip, read_text(file).split("\n")), 1)
    if lines := [(number, line) for number, line in numbered if line]:
        return lines
    raise UsageError(f"{file} holds no text. Write one sample on each line.")


def _image(file: Path) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        problem = describe_exception(error)
        raise UsageError(f"cannot read {file} as an image ({problem}). Remove it.") from None


def _sound(file: Path, rate: int, model: Model) -> np.ndarray:
    """One channel at that rate."""
    import soundfile
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(file) as stored:
            own_rate, limit = stored.samplerate, _LONGEST_SOUND_SECONDS * stored.samplerate
            channels = stored.read(limit + 1, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise UsageError(f"cannot read {file} as a WAV file ({error}). Remove it.") from None
    if not 0 < len(channels) <= limit:
        problem = f"is over {_LONGEST_SOUND_SECONDS} s long. Cut it" if len(channels) else ""
        raise UsageError(f"{file} {problem or 'holds no sound. Remove it'}.")
    sound: np.ndarray = channels.mean(1)
    if own_rate != rate:
        model.note(f"recordings were resampled to {rate:,} Hz")
        sound = resample_poly(sound, rate, own_rate)
    return sound

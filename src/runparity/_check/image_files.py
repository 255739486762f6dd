"""The pictures in a file of --inputs, in the 8 bits a channel that image processors take."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runparity._base.errors import UsageError, describe_exception

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm"),
)
# The value of white, by the first letter of Pillow's modes for grey of more than 8 bits.
_WHITE = {"I": 65535, "F": 1}
# The share of the range that the usual 12-bit sensor fills in a 16-bit file. It shows as black.
_FAINT = 1 / 16
_BITS_TAG, _PLANES_TAG = 258, 284
_CURE = "Save it with 8 bits a channel, or give its pixels as a tensor in a .npy file."


class Picture(NamedTuple):
    """`page` counts from 1, and is 0 in a file that has no others."""

    page: int
    image: Any
    remarks: list[str]


def read_pictures(file: Path, is_grey: bool) -> Iterator[Picture]:
    """Each page or frame, upright and opaque."""
    from PIL import Image

    try:
        # Given a path, Pillow maps the file, and scrambles a TIFF that is to be turned.
        with file.open("rb") as stream, Image.open(stream) as stored:
            # The further pictures in a camera's JPEG are previews and maps of the first.
            has_previews = stored.format == "MPO"
            count = 1 if has_previews else _count_pages(stored)
            for index in range(count):
                stored.seek(index)
                remarks = ["read without the file's further views"] if has_previews else []
                image = _plain(stored, file, is_grey, remarks)
                yield Picture(index + 1 if count > 1 else 0, image, remarks)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"cannot read {file} as an image ({describe_exception(error)}). It is damaged, or of "
            f"a kind that Pillow does not read, such as colour in floats. {_CURE}"
        ) from None


def _count_pages(stored: Any) -> int:
    # Of a TIFF that is cut off between two pages, Pillow only warns.
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?i).*(corrupt|truncated)")
        return int(getattr(stored, "n_frames", 1))


def _plain(stored: Any, file: Path, is_grey: bool, remarks: list[str]) -> Any:
    from PIL import ImageOps

    # Before the pixels are loaded, which forgets how they were stored.
    is_deep = _has_16_bits(stored)
    image = ImageOps.exif_transpose(stored)
    if image.mode[0] in _WHITE:
        image = _from_deep_grey(image, file, remarks)
    elif is_deep:
        _require_upper_bits_suffice(stored, file)
        remarks.append("scaled from 0..65535 to 8 bits")
    image = _opaque(image.convert("RGBA"), remarks)
    if is_grey:
        if np.ptp(np.asarray(image), axis=2).any():
            remarks.append("turned grey, since the model has one channel")
        image = image.convert("L")
    if not np.ptp(np.asarray(image), axis=(0, 1)).any():
        remarks.append("blank, with one colour all over")
    return image


def _has_16_bits(stored: Any) -> bool:
    if stored.format == "TIFF":
        return 16 in stored.tag_v2.get(_BITS_TAG, ())
    return stored.format == "PNG" and ";16" in str(stored.tile)


def _from_deep_grey(image: Any, file: Path, remarks: list[str]) -> Any:
    from PIL import Image

    values, white = np.asarray(image, np.float64), _WHITE[image.mode[0]]
    if not np.isfinite(values).all():
        raise UsageError(f"{file} has pixels that are NaN or infinite. Replace them.")
    low, high = values.min(), values.max()
    # A hot pixel, or a mark for missing data, must not flatten all the others.
    lowest, highest = np.percentile(np.unique(values), [1, 99], method="nearest")
    if 0 < highest - lowest <= _FAINT * (high - low):
        low, high = lowest, highest
        remarks.append("stretched to 8 bits, with outlying pixels clipped")
    elif low < high and (low < 0 or high > white or high - low <= _FAINT * white):
        remarks.append("stretched to 8 bits, from the darkest pixel to the lightest")
    else:
        low, high = 0, white
        remarks.append(f"scaled from 0..{white} to 8 bits")
    levels = ((values - low) / (high - low)).clip(0, 1) * 255
    grey = Image.fromarray(levels.round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _require_upper_bits_suffice(stored: Any, file: Path) -> None:
    """Of colour, and of grey with alpha, Pillow keeps only the upper 8 of 16 bits."""
    if stored.info.get("compression") == "raw" and stored.tag_v2.get(_PLANES_TAG) == 2:
        raise UsageError(f"{file} has 16-bit colour in planes, which Pillow misreads. {_CURE}")
    shown = np.asarray(_opaque(stored.convert("RGBA"), []))
    if np.ptp(shown, axis=(0, 1)).max() <= _FAINT * 256:
        raise UsageError(
            f"{file} has 16 bits a channel, and its upper 8, which are all that Pillow reads, are "
            f"almost blank. {_CURE}"
        )


def _opaque(image: Any, remarks: list[str]) -> Any:
    """Dark ink needs a white ground and light ink a black one, so the contrast decides."""
    from PIL import Image, ImageStat

    low, high = image.getchannel("A").getextrema()
    if low == high:
        remarks += [] if high else ["wholly transparent, so its hidden colours were taken"]
        return image.convert("RGB")
    grounds = {
        colour: Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")
        for colour in ("white", "black")
    }
    colour = max(grounds, key=lambda each: sum(ImageStat.Stat(grounds[each]).var))
    remarks.append(f"partly transparent, and put on {colour}")
    return grounds[colour]

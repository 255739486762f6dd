"""Files of samples as people save them: none is lost or blanked in silence."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from runparity._base.errors import UsageError
from runparity._check.folders import list_folder
from runparity._check.image_files import read_pictures
from runparity._check.sound_files import read_sound
from runparity._check.tensor_files import read_tensors
from runparity._check.text_files import read_texts

Image = pytest.importorskip("PIL.Image")
soundfile = pytest.importorskip("soundfile")

RAMP = np.arange(256, dtype="uint8").reshape(8, 32)
INK = RAMP % 3 == 0
TONE = np.sin(np.arange(8000) / 9) / 2


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels_of(name, is_grey=True):
    return [np.asarray(picture.image) for picture in read_pictures(Path(name), is_grey)]


@pytest.mark.parametrize(
    ("name", "values", "wanted"),
    [
        ("a.png", RAMP.astype("uint16") * 257, RAMP),
        ("a.tif", (RAMP.astype("uint16") * 257).astype(">u2"), RAMP),
        ("dim.png", (RAMP // 2).astype("uint16") * 257, RAMP // 2),
        ("twelve_bits.png", RAMP.astype("uint16") * 16, RAMP),
        ("thermal.tif", RAMP.astype("uint16") + 30_000, RAMP),
        ("signed.tif", RAMP.astype("int32") * 1000 - 1024, RAMP),
        ("unit.tif", (RAMP // 2).astype("float32") / 255, RAMP // 2),
        ("metres.tif", RAMP.astype("float32") * 40 + 300, RAMP),
    ],
)
def test_deep_grey_keeps_its_picture(name, values, wanted):
    Image.fromarray(values).save(name)
    np.testing.assert_array_equal(pixels_of(name), [wanted])


@pytest.mark.parametrize(("dtype", "outlier"), [("uint16", 65535), ("float32", -9999)])
def test_an_outlier_does_not_flatten_the_other_pixels(dtype, outlier):
    Image.fromarray(np.where(INK, outlier, RAMP.astype(dtype)).astype(dtype)).save("a.tif")
    (pixels,) = pixels_of("a.tif")
    np.testing.assert_allclose(pixels[~INK], RAMP[~INK], atol=5)


def save_deep_png(name, values):
    """Pillow writes no 16-bit colour."""
    height, width, channels = values.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2}[channels], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    body = b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def test_deep_colour_is_read_or_refused():
    colour = np.dstack([RAMP, 255 - RAMP, RAMP // 2]).astype("uint16")
    save_deep_png("full.png", colour * 257)
    np.testing.assert_array_equal(pixels_of("full.png", is_grey=False), [colour])
    save_deep_png("faint.png", colour * 16)
    save_deep_png("alpha.png", np.dstack([RAMP, np.full(RAMP.shape, 65535)]))
    for name in ("faint.png", "alpha.png"):
        with pytest.raises(UsageError, match="almost blank"):
            pixels_of(name)


def test_deep_colour_in_planes_is_refused():
    planes = (np.stack([RAMP] * 3).astype("<u2") * 257).tobytes()
    strips = {273: (0, RAMP.size * 2, RAMP.size * 4), 278: 8, 279: (RAMP.size * 2,) * 3}
    tags = {256: 32, 257: 8, 258: (16, 16, 16), 262: 2, 277: 3, 284: 2, **strips}
    start = 512
    tags[273] = tuple(start + offset for offset in tags[273])
    entries, values = b"", b""
    for tag, value in sorted(tags.items()):
        if isinstance(value, tuple):
            entries += struct.pack("<HHII", tag, 4, 3, start // 2 + len(values))
            values += struct.pack("<3I", *value)
        else:
            entries += struct.pack("<HHII", tag, 4, 1, value)
    head = b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries
    Path("a.tif").write_bytes(b"".join(p.ljust(start // 2, b"\0") for p in (head, values)) + planes)
    with pytest.raises(UsageError, match="in planes"):
        pixels_of("a.tif")


def test_the_previews_in_a_jpeg_are_no_samples():
    image = Image.fromarray(RAMP).convert("RGB")
    image.save("a.jpg", "MPO", save_all=True, append_images=[image.resize((8, 2))])
    (picture,) = read_pictures(Path("a.jpg"), is_grey=False)
    assert picture.image.size == (32, 8)
    assert picture.remarks == ["read without the file's further views"]


def test_pixels_that_are_no_numbers_are_refused():
    Image.fromarray(np.where(INK, np.nan, 1).astype("float32")).save("a.tif")
    with pytest.raises(UsageError, match="NaN"):
        pixels_of("a.tif")


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("name", ["RGBA.png", "LA.png", "RGBA.tif", "P.png", "P.gif"])
def test_ink_on_a_transparent_ground_stays_visible(name, ink):
    if (mode := Path(name).stem) == "P":
        image = Image.fromarray(INK.astype("uint8"))
        image.putpalette([ink] * 6)
        image.save(name, transparency=0, optimize=False)
    else:
        image = Image.new(mode, INK.shape[::-1], (ink,) * len(mode))
        image.putalpha(Image.fromarray(INK.astype("uint8") * 255))
        image.save(name)
    np.testing.assert_array_equal(pixels_of(name), [np.where(INK, ink, 255 - ink)])


@pytest.mark.parametrize("name", ["a.tiff", "a.gif", "a.png", "a.webp"])
def test_every_page_and_frame_is_read(name):
    pages = [RAMP, 255 - RAMP, RAMP // 2]
    first, *later = map(Image.fromarray, pages)
    first.save(name, save_all=True, append_images=later, lossless=True)
    np.testing.assert_array_equal(pixels_of(name), pages)


def test_a_tiff_that_is_cut_off_anywhere_is_whole_or_refused():
    first, *later = map(Image.fromarray, [RAMP] * 3)
    first.save("a.tif", save_all=True, append_images=later)
    whole = Path("a.tif").read_bytes()
    for length in range(len(whole) // 3, len(whole) - 32, 7):
        Path("cut.tif").write_bytes(whole[:length])
        with pytest.raises(UsageError, match="damaged"):
            pixels_of("cut.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_picture_is_turned_as_its_exif_data_says(name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RAMP).save(name, exif=exif)
    np.testing.assert_array_equal(pixels_of(name), [np.rot90(RAMP, -1)])


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "a.mp3"])
def test_sound_in_each_format(name):
    soundfile.write(name, TONE, 16000)
    sound, remarks = read_sound(Path(name), 16000)
    assert np.corrcoef(sound, TONE)[0, 1] > 0.99
    assert remarks == []


@pytest.mark.parametrize(("right", "gain"), [(-0.99, 1), (0, 0.5), (1, 1)])
def test_channels_never_cancel(right, gain):
    soundfile.write("a.wav", np.stack([TONE, TONE * right], 1), 16000)
    np.testing.assert_allclose(read_sound(Path("a.wav"), 16000)[0], TONE * gain, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,text\n1,"a, b"\n2,NA\n'),
        ("a.CSV", "\ufeff;;\r\nId; Text ;\r\n1;a, b;\r\n;;\r\n2;NA;\r\n"),
        ("a.csv", "sentence\tlabel\na, b\t1\nsentence\tlabel\nNA\n"),
        ("a.csv", 'prompt, text\nx, "a, b"\ny, NA'),
        ("a.jsonl", '{"id": 1, "text": "a, b"}\r\n\r\n{"Text": "NA"}'),
        ("a.ndjson", '"a, b"\n"NA"\n'),
    ],
)
def test_tables_of_text(name, content):
    Path(name).write_bytes(content.encode())
    assert [text for _, text in read_texts(Path(name), [].append)] == ["a, b", "NA"]


def test_rows_without_text_are_reported_and_a_text_may_have_several_lines():
    Path("a.csv").write_text('id,text\n1,"a\nb"\n2,\n3,c\n')
    notes = []
    assert read_texts(Path("a.csv"), notes.append) == [(2, "a\nb"), (5, "c")]
    assert notes == [
        "only the column 'text' of a.csv was read",
        "left out 1 row of a.csv without text, such as line 4",
    ]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "a cat\na dog\n", "line 1: cannot tell which column holds the samples"),
        ("a.csv", "question,prompt\na,b\n", "among 'question', 'prompt'"),
        ("a.csv", "text,\na, b,\n", "line 2: 2 fields, but the header has 1"),
        ("a.csv", 'text\n"a\nb\nc\n', "line 2: not valid CSV"),
        ("a.csv", "text\n", "holds no text"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": ["a", "b"]}', "is no text"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}', "line 2: cannot tell which key"),
        ("a.txt", "a\0 \0c\0", "NUL characters"),
    ],
)
def test_text_that_is_ambiguous_is_refused(name, content, words):
    Path(name).write_text(content)
    with pytest.raises(UsageError, match=words):
        read_texts(Path(name), [].append)


def test_linked_folders_are_read_once():
    for name in ("data/own/1", "elsewhere/2", "beside"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    links = {"data/alias": "own", "data/far": "../elsewhere", "data/up": ".."}
    for link, target in {**links, "elsewhere/back": "../data"}.items():
        os.symlink(target, link)
    listing = list_folder(Path("data"))
    assert list(map(str, listing.files)) == ["data/far/2", "data/own/1"]
    assert list(map(str, listing.repeats)) == ["data/alias", "data/up", "data/far/back"]
    os.symlink("unmounted", "data/gone")
    with pytest.raises(UsageError, match="links to unmounted, which is missing"):
        list_folder(Path("data"))


def test_arrays_saved_one_after_another_are_refused():
    with Path("a.npy").open("wb") as file:
        np.save(file, RAMP)
        np.save(file, RAMP)
    with pytest.raises(UsageError, match="more than one array"):
        read_tensors(Path("a.npy"))


def test_a_transparent_key_in_16_bit_grey_is_put_on_a_ground():
    values = np.where(INK, 300, 0).astype("uint16")
    values[0, 0] = 9000
    Image.fromarray(values).save("a.png", transparency=0)
    (pixels,) = pixels_of("a.png")
    assert (pixels[~INK] == 255).all()

"""`tenon run` on images and sounds, and the files that it saves."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_equal
from PIL import Image, ImageOps

from oracle.command import refusal, results, tenon

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]


@pytest.fixture
def fed(echo):
    """What an input of this shape receives from a file."""

    def run(path, shape, *words, dtype=tf.float32):
        return results(echo(dtype, shape), "-i", path, *words)["y"]

    return run


def picture(pixels=PIXELS, name="in.png", **options):
    Image.fromarray(pixels).save(name, **options)
    return name


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([None, 4, 6, 3], PIXELS[None]),
        ([None, None, None, 3], PIXELS[None]),
        (None, PIXELS[None]),
        ([None, None, 3], PIXELS),
        ([1, 3, None, 6], PIXELS.transpose(2, 0, 1)[None]),
        ([None, 7, 5, 3], tf.image.resize(PIXELS, [7, 5])[None]),
        ([None, 4, 6, 1], (PIXELS @ [0.299, 0.587, 0.114])[None, ..., None]),
        ([None, 4, 6], (PIXELS @ [0.299, 0.587, 0.114])[None]),
        ([None, 12], np.reshape(tf.image.resize(PIXELS, [2, 2]), (1, 12))),
        ([1, 4, 6, 4], np.dstack([PIXELS, np.full((4, 6), 255)])[None]),
    ],
)
def test_an_image_takes_the_shape_of_the_input(fed, shape, expected):
    assert_allclose(fed(picture(), shape), np.asarray(expected, np.float32), atol=1e-3, strict=True)


def test_every_way_of_saving_a_picture_gives_its_pixels(fed):
    forms = [Image.fromarray(GREY).convert(mode) for mode in ["L", "LA", "P", "RGB", "RGBA"]]
    for form in [*forms, Image.fromarray(GREY.astype(np.uint16) * 257)]:
        form.save("in.png")
        assert_equal(fed("in.png", [4, 6, 3], dtype=tf.uint8), np.dstack([GREY] * 3))
    for name in "in.bmp", "in.gif":
        assert_equal(fed(picture(name=name), [4, 6, 3]), PIXELS)
    jpeg = picture(name="in.jpg")
    assert_equal(fed(jpeg, [4, 6, 3]), np.asarray(Image.open(jpeg)))


@pytest.mark.parametrize("mode", ["1", "L", "P"])
def test_a_bmp_takes_its_colours_from_its_palette(fed, mode):
    Image.fromarray(PIXELS).convert(mode).save("in.bmp")
    assert_equal(fed("in.bmp", [4, 6, 3]), np.asarray(Image.open("in.bmp").convert("RGB")))


def bmp_row(bits, pixels, masks=(), header_size=40, palette=b""):
    """For what Pillow does not write."""
    width, compression = len(pixels) * 8 // bits, 3 if masks else 0
    header = struct.pack(
        "<IiiHHI12xI4x", header_size, width, 1, 1, bits, compression, len(palette) // 4
    )
    header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(header_size, b"\0") + palette
    start = b"BM" + struct.pack("<I4xI", 0, 14 + len(header))
    Path("in.bmp").write_bytes(start + header + pixels + bytes(3))
    return "in.bmp"


RGBA_MASKS = (0xFF, 0xFF00, 0xFF0000, 0xFF000000)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ((32, b"\3\2\1\0\6\5\4\7"), [[1, 2, 3, 255], [4, 5, 6, 255]]),
        ((32, b"\1\2\3\0\4\5\6\7", RGBA_MASKS, 108), [[1, 2, 3, 0], [4, 5, 6, 7]]),
        ((32, b"\1\2\3\0\4\5\6\0", RGBA_MASKS, 108), [[1, 2, 3, 255], [4, 5, 6, 255]]),
        ((32, b"\1\2\3\0\4\5\6\7", RGBA_MASKS[:3]), [[1, 2, 3, 255], [4, 5, 6, 255]]),
        ((16, b"\0\x7c\x1f\0"), [[255, 0, 0, 255], [0, 0, 255, 255]]),
        ((16, b"\xe0\7\0\xf8", (0xF800, 0x7E0, 0x1F)), [[0, 255, 0, 255], [255, 0, 0, 255]]),
        ((4, b"\x10", (), 40, b"\6\5\4\0\3\2\1\0"), [[1, 2, 3, 255], [4, 5, 6, 255]]),
    ],
)
def test_the_pixel_formats_of_bmp(fed, form, expected):
    assert fed(bmp_row(*form), [1, 2, 4]).tolist() == [expected]


def test_a_gif_is_fed_as_a_viewer_shows_it(fed):
    """Its one frame, of a coloured and a transparent pixel, lies in a larger screen."""
    screen = b"GIF89a\3\0\1\0\x80\0\0" + bytes([9, 8, 7, 0, 0, 0])
    frame = b"!\xf9\4\1\0\0\1\0" + b",\1\0\0\0\2\0\1\0\0\2\2\x44\x0a\0"
    for trailer in b";", b"":
        Path("in.gif").write_bytes(screen + frame + trailer)
        assert fed("in.gif", [None, None, 3]).tolist() == [[[255] * 3, [9, 8, 7], [255] * 3]]


def test_a_webp_gives_its_first_frame(fed):
    first, second = Image.fromarray(PIXELS), Image.fromarray(255 - PIXELS)
    for others in [], [second]:
        first.save("in.webp", lossless=True, save_all=True, append_images=others)
        assert_equal(fed("in.webp", [4, 6, 3]), PIXELS)


def test_white_shows_through_what_is_transparent(fed):
    ink = np.array([[[0, 0, 0, 255], [0, 0, 0, 51], [9, 9, 9, 0]]], np.uint8)
    assert_allclose(fed(picture(ink), [1, 1, 3, 1]).ravel(), [0, 204, 255], atol=1e-4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(fed, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    for name in "in.png", "in.jpg":
        picture(GREY, name, exif=exif, quality=100)
        expected = np.asarray(ImageOps.exif_transpose(Image.open(name)), np.float32)
        assert_equal(fed(name, [None, None, 1])[..., 0], expected)


def test_mean_and_scale(fed, echo):
    words = ["--mean", "10,20,30", "--scale", "1/4", "--bgr"]
    assert_equal(fed(picture(), [4, 6, 3], *words), ((PIXELS - [10, 20, 30]) / 4)[..., ::-1])
    assert_equal(fed("in.png", [4, 6, 3], "--mean", 128, dtype=tf.int8), PIXELS.astype(int) - 128)
    tenon("run", echo(tf.float32, [1, 3, None, None]), "-i", "in.png", *words, "--save", "out.png")
    assert_equal(np.asarray(Image.open("out.png")), PIXELS)


def test_what_does_not_fit_an_image_is_refused(echo):
    def refused(shape, *words, dtype=tf.float32, status=1):
        return refusal("run", echo(dtype, shape), "-i", "in.png", *words, status=status)

    picture()
    assert "not that of an image" in refused([None, 5])
    assert "3 channels" in refused(None, "--mean", "1,2")
    assert "cannot hold" in refused(None, dtype=tf.int8)
    assert "'1/0' is not a number" in refused(None, "--scale", "1/0", status=2)
    assert "must end in" in refused(None, "--save", "out.xyz", status=2)
    assert "need an image" in refused([], "--scale", 2, dtype=tf.string, status=2)
    Path("in.png").write_bytes(Path("in.png").read_bytes()[:60])
    assert "'in.png': the PNG data is damaged" in refused(None)


def test_a_mask_is_saved_from_black_to_white(echo):
    tenon("run", echo(tf.float32), "-i", "[[0,0.2],[1,nan]]", "--save", "out.PNG")
    assert np.asarray(Image.open("out.PNG")).tolist() == [[0, 51], [255, 0]]
    tenon("run", echo(tf.uint8), "-i", "[[7,7]]", "--save", "out.jpg")
    assert np.asarray(Image.open("out.jpg")).tolist() == [[7, 7]]
    assert "value 300" in refusal("run", echo(tf.int32), "-i", "[[7,300]]", "--save", "no.png")
    assert "not one image" in refusal("run", echo(tf.uint8), "-i", "[1]", "--save", "no.png")


STEREO = np.array([[0.5, -0.25], [-1, 0], [0.125, 0.125]])


def sound(encoding, bits, extensible=False):
    if encoding == 3:
        data = STEREO.astype(f"<f{bits // 8}").tobytes()
    else:
        words = (STEREO.ravel() + (bits == 8)) * 2 ** (bits - 1)
        data = b"".join(int(word).to_bytes(bits // 8, "little", signed=bits > 8) for word in words)
    head = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, 2, 8000, 0, 0, bits)
    head += struct.pack("<HHIH14x", 22, bits, 3, encoding) if extensible else b""
    chunks = [(b"fmt ", head), (b"LIST", b"odd"), (b"data", data)]
    body = b"WAVE" + b"".join(
        name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2) for name, part in chunks
    )
    Path("in.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return "in.wav"


@pytest.mark.parametrize("form", [(1, 8), (1, 16), (1, 24, True), (1, 32), (3, 32, True), (3, 64)])
def test_sample_formats(fed, form):
    assert_equal(fed(sound(*form), [None, 2]), STEREO)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_sound_that_was_written_to_a_pipe(fed, size):
    content = bytearray(Path(sound(1, 16)).read_bytes())
    start = content.index(b"data") + 4
    struct.pack_into("<I", content, start, size)
    struct.pack_into("<I", content, 4, min(size + start - 4, 0xFFFFFFFF))
    Path("in.wav").write_bytes(content)
    assert_equal(fed("in.wav", [None, 2]), STEREO)


def test_a_sound_takes_the_shape_of_the_input(fed, echo):
    mono = STEREO.mean(1).tolist()
    assert fed(sound(1, 16), [None]).tolist() == mono
    assert fed("in.wav", [None, 5]).tolist() == [[*mono, 0, 0]]
    assert fed("in.wav", [None, None, 1]).tolist() == [[[sample] for sample in mono]]
    assert_equal(fed("in.wav", [None, 2], dtype=tf.int16), STEREO * 32768)
    assert "3 samples at 8000 Hz" in refusal("run", echo(tf.float32, [2]), "-i", "in.wav")
    assert "save it as PCM" in refusal("run", echo(tf.float32), "-i", sound(7, 8))


def test_saving_text(dense):
    def saved(name, *words):
        tenon(
            "run", dense, "-i", "x=[[0.1,0,0],[inf,1,1]]", "-o", "product", *words, "--save", name
        )
        return Path(name).read_text()

    assert json.loads(saved("out.json", "-o", "scale")) == {
        "product": [[0.1, 0.2], [np.inf, np.inf]],
        "scale": 1,
    }
    assert saved("out.csv") == "product_0,product_1\n0.1,0.2\ninf,inf\n"
    assert saved("out.csv", "-o", "scale").endswith("product_3,scale\n0.1,0.2,inf,inf,1\n")
    assert saved("out.jsonl") == '{"product": [0.1, 0.2]}\n{"product": [1e999, 1e999]}\n'


def test_top_classes(echo):
    Path("labels.txt").write_bytes("cat\r\ncafé\r\nemu\r\n\r\n".encode("cp1252"))
    words = ["run", echo(tf.float32), "--labels", "labels.txt"]
    assert "'labels.txt': line 2: the text is not valid UTF-8" in refusal(*words)
    words += ["--encoding", "cp1252", "-i"]
    assert tenon(*words, "[[0.1,0.7,0.2],[nan,0,1]]", "--top", 2) == (
        "y  float32[2,3]\n  0.7000  café\n  0.2000  emu\n\n  1.0000  emu\n  0.0000  café\n"
    )
    assert "3 labels, but no output has as many" in refusal(*words, "[[1,2]]")

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageSequence

from oracle.arrays import assert_same, sample
from oracle.cases import Case, Refused, table
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError


def picture(mode="RGB", height=37, width=43, seed=0):
    noise = sample(height, width, 4, dtype=np.uint8, high=256, seed=seed)
    image = Image.fromarray(noise)
    return image if mode == "RGBA" else image.convert("RGB").convert(mode)


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return np.array(file.getvalue(), object)


def cut(data, fraction):
    return np.array(data.item()[: int(len(data.item()) * fraction)], object)


def raw_png(width, height, depth, color_type, rows, interlace=0):
    """For what Pillow does not write."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlace)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
    return np.array(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)), object)


def interlaced_png(pixels):
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, down, across in passes for row in pixels[y::down, x::across]]
    return raw_png(pixels.shape[1], pixels.shape[0], 8, 2, rows, interlace=1)


JPEG = encode(picture(), "JPEG")
PROGRESSIVE = encode(picture(), "JPEG", progressive=True)
PNG = encode(picture(), "PNG")
BMP = encode(picture(), "BMP")
GIF = encode(picture("P"), "GIF")


def animation(**options):
    frames = [picture() for _ in range(3)]
    frames[1].paste((255, 0, 0), (5, 9, 20, 30))
    frames[2].paste(picture(height=10, width=12, seed=1), (25, 3))
    return encode(frames[0], "GIF", save_all=True, append_images=frames[1:], **options)


def recovered_rows(data):
    """The rows that a cut file holds. Past them TensorFlow decodes old bytes, and Tenon is grey."""
    image = tf.io.decode_jpeg(data, try_recover_truncated=True)
    return image[:15], tf.shape(image)


test_jpeg = table(
    [
        Case("DecodeJpeg", encode(picture(mode), "JPEG"), channels=channels)
        for mode, choices in [("RGB", (0, 1, 3)), ("L", (0, 1, 3)), ("CMYK", (0, 3))]
        for channels in choices
    ],
    [Case("DecodeJpeg", encode(picture(), "JPEG", subsampling=s)) for s in (0, 1)],
    [Case("DecodeJpeg", JPEG, ratio=ratio) for ratio in (2, 4, 8)],
    [Case("DecodeJpeg", JPEG, dct_method=m) for m in ("INTEGER_FAST", "INTEGER_ACCURATE")],
    Case("DecodeJpeg", JPEG, fancy_upscaling=False),
    Case("DecodeJpeg", PROGRESSIVE),
    Case(recovered_rows, cut(JPEG, 0.8)),
    Case("DecodeJpeg", cut(JPEG, 0.8), acceptable_fraction=0.2),
    [Refused("DecodeJpeg", cut(JPEG, fraction), match="cut short") for fraction in (0.1, 0.8)],
    Refused("DecodeJpeg", cut(PROGRESSIVE, 0.8), match="cut short"),
    Refused("DecodeJpeg", JPEG, channels=4, match="4 channels"),
    Refused("DecodeJpeg", JPEG, ratio=3, match="ratio"),
    Refused("DecodeJpeg", JPEG, dct_method="FLOAT", match="dct_method"),
)

DEEP_PNG = raw_png(5, 4, 16, 2, sample(4, 15, dtype=np.uint16, high=65536))
PNGS = [
    *(encode(picture(mode, 5, 11), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    encode(picture("RGB", 5, 11).quantize(4), "PNG", transparency=1),
    encode(picture("L", 5, 11), "PNG", transparency=picture("L", 5, 11).getpixel((0, 0))),
    interlaced_png(sample(9, 10, 3, dtype=np.uint8, high=256)),
    DEEP_PNG,
]

test_png = table(
    [Case("DecodePng", data, channels=channels) for data in PNGS for channels in (0, 1, 3, 4)],
    [
        Case("DecodePng", data, channels=c, dtype=tf.uint16)
        for data in (PNG, DEEP_PNG)
        for c in (1, 4)
    ],
    Refused("DecodePng", cut(PNG, 0.5), match="cut short"),
    Refused("DecodePng", raw_png(900_000, 900_000, 8, 2, []), match="too large"),
    Refused("DecodePng", PNG, channels=2, match="channels must be"),
)

test_bmp = table(
    [
        Case("DecodeBmp", encode(picture(mode, 4, 5), "BMP"), channels=channels)
        for mode in ("L", "RGB", "RGBA")
        for channels in (0, 3, 4)
    ],
    Refused("DecodeBmp", cut(BMP, 0.9), match="damaged"),
    Refused("DecodeBmp", encode(picture("1"), "BMP"), match="bits a pixel"),
)

test_gif = table(
    [Case("DecodeGif", encode(picture("P", 90, 90), "GIF", interlace=i)) for i in (False, True)],
    Case("DecodeGif", encode(Image.new("P", (70, 50)), "GIF")),
    Case("DecodeGif", encode(picture().quantize(4), "GIF", transparency=2)),
    [Case("DecodeGif", animation(optimize=optimize)) for optimize in (False, True)],
    [Case("DecodeGif", np.array(gif.item()[:-1], object)) for gif in (GIF, animation())],
    Refused("DecodeGif", cut(GIF, 0.7), match="damaged"),
    Refused("DecodePng", animation(), match="3 frames"),
)

test_any_format = table(
    [
        Case("DecodeImage", data, dtype=dtype)
        for data in (JPEG, PNG, BMP, GIF)
        for dtype in (tf.uint8, tf.uint16, tf.float32)
    ],
    Case("DecodeImage", animation(), expand_animations=False, channels=3),
    [
        Case(op, data)
        for op in ("DecodeJpeg", "DecodePng", "DecodeGif")
        for data in (JPEG, PNG, GIF)
    ],
    Refused("DecodeImage", "", match="empty"),
    Refused("DecodeImage", "plain text", match="not a JPEG"),
    Refused("DecodeImage", ["a", "b"], match="rank 0"),
)


@pytest.mark.parametrize("data", [JPEG, PROGRESSIVE, PNG, BMP, GIF], ids=range(5))
def test_damage_gives_an_image_or_an_error(data):
    with tf.Graph().as_default() as graph:
        contents = tf.compat.v1.placeholder(tf.string, [])
        shape = tf.shape(tf.raw_ops.DecodeImage(contents=contents, expand_animations=False))
    session = Session(graph)
    rng = np.random.default_rng(0)
    for _ in range(100):
        damaged = bytearray(data.item())
        damaged[rng.integers(rng.choice([40, len(damaged)]))] = rng.integers(256)
        with contextlib.suppress(TenonError):
            [sizes] = session.run([shape], {contents.name: np.array(bytes(damaged), object)})
            assert len(sizes) == 3
            assert min(sizes) > 0


JPEG = encode(picture(), "JPEG")

test_parts_of_a_jpeg = table(
    [
        Case("DecodeAndCropJpeg", JPEG, window)
        for window in ([0, 0, 37, 43], [5, 17, 20, 9], [17, 3, 9, 29])
    ],
    Case("DecodeAndCropJpeg", JPEG, [2, 3, 10, 11], ratio=2, channels=1),
    Refused("DecodeAndCropJpeg", JPEG, [30, 0, 8, 5], match="crop window"),
    [Case("ExtractJpegShape", encode(picture(mode), "JPEG")) for mode in ["L", "RGB", "CMYK"]],
    Refused("ExtractJpegShape", cut(JPEG, 0.01), match="cut short"),
)


def decode_webp(op, data, **attrs):
    """TensorFlow 2.19 lacks WebP, so Pillow gives the pixels. The shapes are TensorFlow 2.22's."""
    with tf.Graph().as_default() as graph:
        contents = tf.compat.v1.placeholder(tf.string, [], "contents")
        tf.raw_ops.DecodeImage(contents=contents, name="image", **attrs)
    graph_def = graph.as_graph_def()
    graph_def.node[-1].op = op
    session = Session(graph_def)
    (image,) = session.run(["image:0"], {"contents": data})
    record_compared(session)
    return image


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(("mode", "count"), [("RGB", 1), ("RGBA", 1), ("RGBA", 3)])
def test_webp(mode, count, lossless):
    first, *others = (picture(mode, seed=seed) for seed in range(count))
    data = encode(first, "WEBP", save_all=count > 1, append_images=others, lossless=lossless)
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(data.item())))
    pixels = np.stack([np.array(frame.convert(mode)) for frame in frames])
    assert_same(decode_webp("DecodeWebP", data), pixels)
    assert_same(decode_webp("DecodeImage", data), pixels)
    first_frame = decode_webp("DecodeImage", data, channels=3, expand_animations=False)
    assert_same(first_frame, pixels[0, ..., :3])
    with pytest.raises(TenonError, match="WebP data is damaged"):
        decode_webp("DecodeWebP", cut(data, 0.6))

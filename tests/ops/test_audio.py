import struct

import numpy as np

from oracle.arrays import sample
from oracle.cases import Case, Refused, table


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def wav(frames, channels, bits=16, extra=b"", missing=0):
    samples = sample(frames, channels, dtype=np.int16, low=-32768, high=32767)
    frame_size = channels * bits // 8
    layout = struct.pack("<HHIIHH", 1, channels, 8000, 8000 * frame_size, frame_size, bits)
    data = chunk(
        b"RIFF", b"WAVE" + chunk(b"fmt ", layout) + extra + chunk(b"data", samples.tobytes())
    )
    return np.array(data[: len(data) - missing], object)


test_decode_wav = table(
    [Case("DecodeWav", wav(20, channels)) for channels in (1, 2)],
    [
        Case("DecodeWav", wav(20, 2), desired_channels=c, desired_samples=n)
        for c, n in [(1, -1), (3, 30), (-1, 5)]
    ],
    [Case("DecodeWav", wav(20, 1, extra=chunk(b"LIST", note))) for note in (b"even", b"odd")],
    Case("DecodeWav", wav(0, 1)),
    Refused("DecodeWav", wav(20, 1, missing=4), match="damaged"),
    Refused("DecodeWav", wav(20, 1, bits=8), match="16-bit"),
    Refused("DecodeWav", wav(20, 0), match="no channels"),
    Refused("DecodeWav", "plain text, and no sound", match="not a WAV"),
)

test_spectrogram = table(
    [
        Case(
            "AudioSpectrogram",
            sample(300, 2),
            window_size=size,
            stride=stride,
            magnitude_squared=squared,
        )
        for size, stride in [(2, 50), (64, 16), (100, 130), (300, 1)]
        for squared in (False, True)
    ],
    Case("AudioSpectrogram", sample(16000, 1), window_size=640, stride=320),
    Case("AudioSpectrogram", sample(10, 1), window_size=64, stride=16),
    Refused("AudioSpectrogram", sample(10), window_size=4, stride=2, match="rank 2"),
)

POWERS = sample(2, 5, 257, low=0, high=10)

test_mfcc = table(
    [Case("Mfcc", POWERS, rate) for rate in (6000, 8000, 16000, 44100)],
    Case("Mfcc", POWERS, 16000, lower_frequency_limit=0.0, upper_frequency_limit=7600.0),
    Case("Mfcc", POWERS, 16000, filterbank_channel_count=10, dct_coefficient_count=10),
    Case("Mfcc", sample(1, 3, 17, low=0, high=1), 16000),
    Refused("Mfcc", POWERS, 0, match="sample rate"),
    Refused("Mfcc", POWERS, 16000, dct_coefficient_count=41, match="dct_coefficient_count"),
)

import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import assert_same, sample
from oracle.cases import Case, Refused, table
from oracle.driver import Session, simd_targets

# Powers of two, small factors, each remainder by 4, and large primes.
LENGTHS = [1, 2, 7, 30, 64, 74, 101, 400]


def spectrum(*shape, dtype=np.complex64):
    return sample(*shape, dtype=dtype)


test_complex = table(
    [
        [
            [Case(op, spectrum(3, length)) for length in LENGTHS],
            Case(op, spectrum(2, 2, 37, dtype=np.complex128)),
            Case(op, spectrum(40, 256)),
            Case(op, spectrum(0, 8)),
            Case(op + "2D", spectrum(2, 6, 5)),
            Refused(op + "2D", spectrum(4), match="rank 2 or more"),
        ]
        for op in ("FFT", "IFFT")
    ],
)

test_real = table(
    [Case("RFFT", sample(3, length), [length]) for length in LENGTHS],
    [Case("IRFFT", spectrum(3, length // 2 + 1), [length]) for length in LENGTHS],
    Case("RFFT", sample(2, 3, 20), [12]),
    Case("IRFFT", spectrum(2, 3, 20), [12]),
    Case("RFFT", sample(2, 41, dtype=np.float64), [41], Tcomplex=tf.complex128),
    Case("IRFFT", spectrum(2, 9, dtype=np.complex128), [16], Treal=tf.float64),
    Case("RFFT", sample(0, 8), [8]),
    [Case("RFFT2D", sample(2, 6, 9), lengths) for lengths in ([6, 9], [4, 8], [1, 1])],
    [Case("IRFFT2D", spectrum(2, 6, 5), lengths) for lengths in ([6, 8], [5, 7])],
    Refused("RFFT", sample(4), [8], match="needs at least"),
    Refused("IRFFT", spectrum(4), [8], match="needs at least"),
    Refused("RFFT", sample(4), [-1], match="negative"),
    Refused("RFFT", sample(4), [2, 2], match="fft_length must have the shape"),
)

test_three_axes = table(
    [Case(op, spectrum(2, 3, 4, 5)) for op in ["FFT3D", "IFFT3D"]],
    [Case("RFFT3D", sample(2, 3, 6, 9), lengths) for lengths in ([3, 6, 9], [2, 4, 8])],
    [Case("IRFFT3D", spectrum(2, 3, 6, 5), lengths) for lengths in ([3, 6, 8], [2, 5, 7])],
    Refused("FFT3D", spectrum(3, 4), match="rank 3"),
)


def both_ways(x):
    return tf.signal.fft(x), tf.signal.ifft(x)


def both_ways_2d(x):
    return tf.signal.fft2d(x), tf.signal.ifft2d(x)


def real_both_ways(x, bins):
    length = tf.shape(x)[-1:]
    return tf.signal.rfft(x, length), tf.signal.irfft(bins, length)


PRECISIONS = [(np.float32, np.complex64), (np.float64, np.complex128)]
# Whole and partial vectors of signals, each radix, few signals, long ones, and chirps.
METHODS = [(35, 6), (19, 360), (17, 1024), (5, 7 * 127), (1, 512), (2, 5000), (18, 262), (1, 4099)]

test_methods = table(
    [
        [
            [Case(both_ways, spectrum(*shape, dtype=pair)) for shape in METHODS],
            [
                Case(
                    real_both_ways,
                    sample(rows, length, dtype=real),
                    spectrum(rows, length // 2 + 1, dtype=pair),
                )
                for rows, length in [*METHODS, (1, 8400)]
            ],
            [
                Case(both_ways_2d, spectrum(*shape, dtype=pair))
                for shape in [(2, 40, 37), (131, 18), (300, 2), (1, 5)]
            ],
        ]
        for real, pair in PRECISIONS
    ],
    [Case("RFFT", sample(3, 64) * np.float32(scale), [64]) for scale in (1e30, 1e-30)],
    Case(lambda x: tf.raw_ops.AudioSpectrogram(input=x, window_size=20, stride=7), sample(300, 2)),
)


@pytest.mark.parametrize("length", [48, 49, 262, 1200])
def test_a_signal_is_not_disturbed_by_its_neighbours(length):
    x = sample(4, length)
    x[0, 3], x[2, 5] = np.nan, np.inf
    x[1] *= 1e-20
    with tf.Graph().as_default() as graph:
        source = tf.compat.v1.placeholder(tf.float32, x.shape)
        y = tf.signal.rfft(source)
    session = Session(graph)
    for target in simd_targets():
        session.reopen(simd=target)
        (got,) = session.run([y], {source: x})
        assert not np.isfinite(got[[0, 2]]).any()
        for row in (1, 3):
            assert_same(got[row], np.fft.rfft(np.float64(x[row])).astype(np.complex64))

import numpy as np
import tensorflow as tf

from oracle.arrays import sample
from oracle.cases import Case, Refused, table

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

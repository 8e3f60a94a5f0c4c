"""Convolution and pooling in NumPy, from their definitions. Data is [batch, space..., channels]."""

import numpy as np


class Windows:
    """Where each element of a sliding window falls on a padded input of a given shape."""

    def __init__(self, shape, window, strides, same, rates=None):
        rates = rates or [1] * len(window)
        self.margins, self.inside, self.counts = [(0, 0)], [slice(None)], []
        for length, size, stride, rate in zip(shape[1:-1], window, strides, rates, strict=True):
            span = (size - 1) * rate + 1
            count = -(-length // stride) if same else (length - span) // stride + 1
            margin = max((count - 1) * stride + span - length, 0)
            self.margins.append((margin // 2, margin - margin // 2))
            self.inside.append(slice(margin // 2, margin // 2 + length))
            self.counts.append(count)
        self.margins.append((0, 0))
        self.shape, self.window, self.strides, self.rates = shape, window, strides, rates

    def _place(self, tap):
        steps = zip(tap, self.rates, self.counts, self.strides, strict=True)
        return (slice(None), *(slice(t * r, t * r + n * s, s) for t, r, n, s in steps))

    def gather(self, x, filler=0.0):
        """An array [taps, batch, positions..., channels]."""
        padded = np.pad(x, self.margins, constant_values=filler)
        return np.stack([padded[self._place(tap)] for tap in np.ndindex(*self.window)])

    def scatter(self, taps):
        """The transpose of `gather`."""
        padded = np.pad(np.zeros(self.shape), self.margins)
        for tap, values in zip(np.ndindex(*self.window), taps, strict=True):
            padded[self._place(tap)] += values
        return padded[tuple(self.inside)]

    def conv(self, x, w):
        return np.einsum("t...i,tio->...o", self.gather(x), w.reshape(-1, *w.shape[-2:]))

    def conv_backward_input(self, w, dy):
        return self.scatter(np.einsum("...o,tio->t...i", dy, w.reshape(-1, *w.shape[-2:])))

    def conv_backward_kernel(self, x, dy):
        positions = list(range(dy.ndim - 1))
        products = np.tensordot(self.gather(x), dy, ([axis + 1 for axis in positions], positions))
        return products.reshape(*self.window, *products.shape[1:])

    def max_weights(self, x):
        """The share of each tap in each maximum. There must be no ties."""
        taps = self.gather(x, -np.inf)
        return taps == taps.max(0)

    def mean_weights(self, x):
        taps = self.gather(np.ones_like(x))
        return taps / taps.sum(0)

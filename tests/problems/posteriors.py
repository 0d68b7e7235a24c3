"""Batches of exact posteriors for a scalar target. Their parameters broadcast."""

import numpy as np
from scipy import special, stats


class Symmetric:
    """A Student t, or with no `df` a Normal."""

    def __init__(self, mean, scale, df=None):
        self.mean, self.scale = mean, scale
        self.shape = stats.norm if df is None else stats.t(df)

    @property
    def var(self):
        return self.scale**2 * self.shape.var()

    def cdf(self, x):
        return self.shape.cdf((x - self.mean) / self.scale)

    def ppf(self, q):
        return self.mean + self.scale * self.shape.ppf(q)

    def length(self, level, kind):
        return 2 * self.scale * self.shape.ppf((1 + level) / 2)

    def coverage(self, length):
        return 2 * self.shape.cdf(length / 2 / self.scale) - 1


class Skewed:
    """A density with one mode, whose best intervals have equal density at both ends or start at `floor`."""

    floor = 0.0

    def length(self, level, kind):
        def ends(odds):
            below = (1 - level) * special.expit(odds)
            return self.ppf(below), self.ppf(below + level)

        # The gap in log density is nearly linear in the log odds of the two tails, so secant steps suit it.
        odds, slope, last = 0.0, 1.0, None
        for _ in range(5 if kind == "hdi" else 0):
            low, high = ends(odds)
            gap = self.log_density(low) - self.log_density(high)
            if last:
                moved = odds - last[0]
                slope = np.clip((gap - last[1]) / np.where(moved == 0, 1, moved), 0.02, 3)
            last, odds = (odds, gap), np.clip(odds - gap / slope, -30, 15)
        low, high = ends(odds)
        return high - low

    def coverage(self, length):
        low, high = np.maximum(self.mode - length, self.floor), self.mode
        for _ in range(18):
            start = (low + high) / 2
            rising = self.log_density(start) < self.log_density(start + length)
            low, high = np.where(rising, start, low), np.where(rising, high, start)
        return self.cdf(low + length) - self.cdf(low)


class Beta(Skewed):
    """Beta(a, b), with b > 1."""

    def __init__(self, a, b):
        self.a, self.b = a, b
        self.mean = a / (a + b)
        self.var = self.mean * (1 - self.mean) / (a + b + 1)
        self.mode = np.maximum(a - 1, 0) / (a + b - 2)

    def log_density(self, x):
        return special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -np.minimum(x, 1))

    def cdf(self, x):
        return special.betainc(self.a, self.b, np.clip(x, 0, 1))

    def ppf(self, q):
        return special.betaincinv(self.a, self.b, q)


class GammaPower(Skewed):
    """G**power for G ~ Gamma(a, rate b): a rate (1), a mean time (-1), or an SD from a precision (-1/2)."""

    def __init__(self, a, b, power=1):
        self.a, self.b, self.power = a, b, power
        self.mean = special.poch(a, power) / b**power
        self.var = special.poch(a, 2 * power) / b ** (2 * power) - self.mean**2
        self.mode = (np.maximum(a - power, 0) / b) ** power

    def log_density(self, x):
        g = self.b * np.maximum(x, 1e-100) ** (1 / self.power)
        return (self.a - self.power) * np.log(g) - g

    def cdf(self, x):
        tail = special.gammainc if self.power > 0 else special.gammaincc
        return tail(self.a, self.b * np.maximum(x, 1e-100) ** (1 / self.power))

    def ppf(self, q):
        inverse = special.gammaincinv if self.power > 0 else special.gammainccinv
        return (inverse(self.a, q) / self.b) ** self.power


class LogGamma(Skewed):
    """log G for G ~ Gamma(a, rate b)."""

    floor = -np.inf

    def __init__(self, a, b):
        self.a, self.b = a, b
        self.var = special.polygamma(1, a)
        self.mode = np.log(a / b)

    def log_density(self, x):
        return self.a * x - self.b * np.exp(x)

    def cdf(self, x):
        return special.gammainc(self.a, self.b * np.exp(x))

    def ppf(self, q):
        return np.log(special.gammaincinv(self.a, q) / self.b)


class LogGammaRatio:
    """log(G1 / G0) for independent Gammas: the logit of a Beta(a1, a0), shifted by log(b0 / b1)."""

    def __init__(self, a1, b1, a0, b0):
        self.a1, self.a0, self.shift = a1, a0, np.log(b0 / b1)
        self.var = special.polygamma(1, a1) + special.polygamma(1, a0)

    def cdf(self, x):
        return special.betainc(self.a1, self.a0, special.expit(x - self.shift))


class BetaGap:
    """The difference of two Betas, for each pair of a column `first` and a row `second`."""

    nodes, weights = np.polynomial.legendre.leggauss(96)

    def __init__(self, first, second):
        self.first, self.second = first, second
        self.var = first.var + second.var

    def cdf(self, x):
        """Gauss-Legendre quadrature of the second's density times the first's distribution function."""
        a, b = self.second.a.ravel(), self.second.b.ravel()
        low, high = special.betaincinv(a[0], b[0], 1e-10), special.betaincinv(a[-1], b[-1], 1 - 1e-10)
        p = low + (high - low) * (self.nodes + 1) / 2
        density = stats.beta.pdf(p[:, None], a, b) * self.weights[:, None] * (high - low) / 2
        return self.first.cdf(p + x) @ density

"""What a forecaster says about the next value: a distribution, to score and to draw from."""

import math
from dataclasses import dataclass

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.operators import operators

MIN_SCALE = 1e-3  # or a flat stretch of a series could drive the loss to minus infinity


def softplus(x: NDArray) -> NDArray:
    return operators(x).Activation(x, "softrelu")


@dataclass
class Gaussian:
    r"""Normal distributions, one for each entry of `mean` and `scale`.

    .. math:: -\log p(x) = \tfrac12 \log 2\pi + \log \sigma + \frac{(x - \mu)^2}{2 \sigma^2}

    >>> print(f"{Gaussian(nd.zeros(1), nd.ones(1)).nll(nd.ones(1)).asscalar():.4f}")
    1.4189
    """

    mean: NDArray
    scale: NDArray

    @classmethod
    def from_outputs(cls, mean: NDArray, scale: NDArray) -> "Gaussian":
        """From a network's outputs, which may have any sign."""
        return cls(mean, softplus(scale) + MIN_SCALE)

    def nll(self, x: NDArray) -> NDArray:
        """The negative log-likelihood of each entry of `x`."""
        z = (x - self.mean) / self.scale
        return 0.5 * math.log(2 * math.pi) + self.scale.log() + 0.5 * z.square()

    def sample(self) -> NDArray:
        return self.mean + self.scale * nd.random.normal_like(self.mean)


@dataclass
class StudentT:
    r"""Student's t with `df` degrees of freedom: the fewer, the heavier its tails.

    .. math:: -\log p(x) = \log \Gamma(\tfrac\nu2) - \log \Gamma(\tfrac{\nu + 1}2)
        + \tfrac12 \log \pi\nu + \log \sigma
        + \frac{\nu + 1}2 \log\left(1 + \frac{(x - \mu)^2}{\nu \sigma^2}\right)
    """

    mean: NDArray
    scale: NDArray
    df: NDArray

    @classmethod
    def from_outputs(cls, mean: NDArray, scale: NDArray, df: NDArray) -> "StudentT":
        """From a network's outputs. More than 2 degrees of freedom keep the variance finite."""
        return cls(mean, softplus(scale) + MIN_SCALE, 2 + softplus(df))

    def nll(self, x: NDArray) -> NDArray:
        """The negative log-likelihood of each entry of `x`."""
        z, half = (x - self.mean) / self.scale, (self.df + 1) / 2
        log_gamma = operators(x).gammaln
        constant = log_gamma(self.df / 2) - log_gamma(half) + 0.5 * (math.pi * self.df).log()
        return constant + self.scale.log() + half * (z.square() / self.df).log1p()

    def sample(self) -> NDArray:
        # A normal draw whose precision is itself random: chi-squared, over its degrees of freedom.
        precision = nd.random.gamma(self.df / 2, 2 / self.df)
        return self.mean + self.scale * nd.random.normal_like(self.mean) / precision.sqrt()


@dataclass
class NegativeBinomial:
    r"""Counts 0, 1, 2, ... with the variance mean + dispersion * mean². With r = 1 / dispersion:

    .. math:: -\log p(x) = \log \Gamma(x + 1) + \log \Gamma(r) - \log \Gamma(x + r)
        + r \log\left(1 + \frac\mu r\right) + x \log\left(1 + \frac r\mu\right)

    >>> print(f"{NegativeBinomial(nd.ones(1), nd.ones(1)).nll(nd.zeros(1)).asscalar():.4f}")
    0.6931
    """

    mean: NDArray
    dispersion: NDArray

    @classmethod
    def from_outputs(cls, mean: NDArray, dispersion: NDArray, level: NDArray) -> "NegativeBinomial":
        """From a network's outputs. At 0 they give about `level`, the series' recent mean."""
        return cls(level * (softplus(mean + 0.5) + MIN_SCALE), softplus(dispersion) + MIN_SCALE)

    def nll(self, x: NDArray) -> NDArray:
        """The negative log-likelihood of each entry of `x`."""
        log_gamma, r = operators(x).gammaln, 1 / self.dispersion
        constant = log_gamma(x + 1) + log_gamma(r) - log_gamma(x + r)
        return constant + r * (self.mean / r).log1p() + x * (r / self.mean).log1p()

    def sample(self) -> NDArray:
        # A Poisson draw whose rate is itself random.
        rate = nd.random.gamma(1 / self.dispersion, self.mean * self.dispersion)
        return nd.random.poisson(rate)

"""Probability distributions and their transforms, as in `paddle.distribution`."""

from oarlock import _missing
from oarlock.distribution import _divergences as _divergences
from oarlock.distribution import transform
from oarlock.distribution._base import Distribution, kl_divergence, register_kl
from oarlock.distribution._derived import Independent, LogNormal
from oarlock.distribution._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    ContinuousBernoulli,
    Geometric,
    Multinomial,
    Poisson,
)
from oarlock.distribution._exponential_family import ExponentialFamily
from oarlock.distribution._gamma import Beta, Chi2, Dirichlet, Exponential, Gamma
from oarlock.distribution._location_scale import Cauchy, Gumbel, Laplace, Normal, StudentT, Uniform
from oarlock.distribution._multivariate import LKJCholesky, MultivariateNormal
from oarlock.distribution.transform import *
from oarlock.distribution.transform import TransformedDistribution

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ContinuousBernoulli",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Geometric",
    "Gumbel",
    "Independent",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "StudentT",
    "TransformedDistribution",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
__all__ += transform.__all__

_missing.explain_missing(__name__)

"""CMA-ES (Hansen, "The CMA evolution strategy: a tutorial"), a whole generation at a time.

The libraries that offer it take longer to import than a small plant takes to train.
"""

import math

import numpy as np

from inkloop.base.arrays import Integers, Matrix


class CMAES:
    """A Gaussian over the search space, which starts at the origin with deviation `sigma`."""

    def __init__(self, size: int, sigma: float, population: int, rng: np.random.Generator) -> None:
        self.mean, self.sigma = np.zeros(size), sigma
        self._rng, self._draws = rng, np.zeros((population, size))
        weights = math.log(population / 2 + 0.5) - np.log(np.arange(1, population // 2 + 1))
        self._weights = weights / weights.sum()
        self._mass = mass = 1 / float(np.sum(self._weights**2))
        self._path_rate = (4 + mass / size) / (size + 4 + 2 * mass / size)
        self._sigma_rate = (mass + 2) / (size + mass + 5)
        self._damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (size + 1)) - 1) + self._sigma_rate
        self._rank_one = 2 / ((size + 1.3) ** 2 + mass)
        self._rank_mu = min(
            1 - self._rank_one, 2 * (mass - 2 + 1 / mass) / ((size + 2) ** 2 + mass)
        )
        self._path, self._sigma_path = np.zeros(size), np.zeros(size)
        self._covariance = np.eye(size)
        self._root: Matrix = np.eye(size)

    def ask(self) -> Matrix:
        self._draws = self._rng.standard_normal(self._draws.shape)
        return self.mean + self.sigma * self._draws @ self._root.T

    def tell(self, order: Integers) -> None:
        """Move towards the members that come first in `order`."""
        draws = self._draws[order[: len(self._weights)]]
        steps = draws @ self._root.T
        step = self._weights @ steps
        self.mean = self.mean + self.sigma * step
        self._path = self._followed(self._path, step, self._path_rate)
        self._sigma_path = self._followed(self._sigma_path, self._weights @ draws, self._sigma_rate)
        self._covariance *= 1 - self._rank_one - self._rank_mu
        self._covariance += self._rank_one * np.outer(self._path, self._path)
        self._covariance += self._rank_mu * (steps.T * self._weights) @ steps
        self._root = np.asarray(np.linalg.cholesky(self._covariance + 1e-12 * np.eye(len(step))))
        excess = float(self._sigma_path @ self._sigma_path) / len(step) - 1
        self.sigma *= math.exp(min(0.5, self._sigma_rate / self._damping * excess / 2))

    def _followed(self, path: Matrix, step: Matrix, rate: float) -> Matrix:
        return (1 - rate) * path + math.sqrt(rate * (2 - rate) * self._mass) * step

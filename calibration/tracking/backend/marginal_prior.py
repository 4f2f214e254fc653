"""The marginalisation prior: what keyframes that have left the window still say about the unknowns in it."""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Ints


@dataclass(frozen=True)
class MarginalPrior:
    """A Gaussian in information form: `matrix @ step = vector`, for a step from the current estimates."""

    matrix: Floats
    vector: Floats

    @staticmethod
    def empty(size: int) -> "MarginalPrior":
        return MarginalPrior(np.zeros((size, size)), np.zeros(size))

    def plus(self, matrix: Floats, vector: Floats) -> "MarginalPrior":
        return MarginalPrior(self.matrix + matrix, self.vector + vector)

    def after_step(self, step: Floats) -> "MarginalPrior":
        """Returns the same prior, relative to estimates that have moved by `step`."""
        return MarginalPrior(self.matrix, self.vector - self.matrix @ step)

    def with_unknowns(self, at: int, count: int) -> "MarginalPrior":
        """Inserts `count` unknowns about which nothing is known."""
        larger = MarginalPrior.empty(len(self.vector) + count)
        old = np.r_[:at, at + count : len(larger.vector)]
        larger.matrix[np.ix_(old, old)], larger.vector[old] = self.matrix, self.vector
        return larger

    def marginalised(self, unknowns: Ints) -> "MarginalPrior":
        """Marginalises the unknowns out. Large process noise gives the Schur complement, even of a singular matrix."""
        freed = self.with_process_noise(np.eye(len(self.vector))[:, unknowns] * 10)
        kept = np.delete(np.arange(len(self.vector)), unknowns)
        return MarginalPrior(freed.matrix[np.ix_(kept, kept)], freed.vector[kept])

    def with_process_noise(self, drifts: Floats) -> "MarginalPrior":
        """Adds the covariance `drifts @ drifts.T`: each column is one standard deviation of an independent drift."""
        along = self.matrix @ drifts
        gain = np.linalg.solve(np.eye(drifts.shape[1]) + drifts.T @ along, along.T).T
        matrix = self.matrix - gain @ along.T
        return MarginalPrior((matrix + matrix.T) / 2, self.vector - gain @ (drifts.T @ self.vector))

"""What keyframes that have left the window said about the unknowns that remain in it."""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.sights import Ints


@dataclass(frozen=True)
class Prior:
    """`matrix @ step = vector`, for a step from the present estimates."""

    matrix: Floats
    vector: Floats

    @staticmethod
    def empty(size: int) -> "Prior":
        return Prior(np.zeros((size, size)), np.zeros(size))

    def plus(self, matrix: Floats, vector: Floats) -> "Prior":
        return Prior(self.matrix + matrix, self.vector + vector)

    def after(self, step: Floats) -> "Prior":
        return Prior(self.matrix, self.vector - self.matrix @ step)

    def with_room(self, at: int, count: int) -> "Prior":
        larger = Prior.empty(len(self.vector) + count)
        old = np.r_[:at, at + count : len(larger.vector)]
        larger.matrix[np.ix_(old, old)], larger.vector[old] = self.matrix, self.vector
        return larger

    def without(self, unknowns: Ints) -> "Prior":
        freed = self.loosened(np.eye(len(self.vector))[:, unknowns] * 10)
        kept = np.delete(np.arange(len(self.vector)), unknowns)
        return Prior(freed.matrix[np.ix_(kept, kept)], freed.vector[kept])

    def loosened(self, drifts: Floats) -> "Prior":
        """As if the unknowns had since wandered along each column, by about its length."""
        along = self.matrix @ drifts
        gain = np.linalg.solve(np.eye(drifts.shape[1]) + drifts.T @ along, along.T).T
        matrix = self.matrix - gain @ along.T
        return Prior((matrix + matrix.T) / 2, self.vector - gain @ (drifts.T @ self.vector))

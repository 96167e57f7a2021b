"""The column being modelled, and the transform that the engines see it through."""

from dataclasses import dataclass

import numpy as np

from gpbayes.spec.model import Transform
from gpbayes.tables.arrays import Array, Vector


@dataclass(frozen=True)
class Response:
    """The engines fit `forward(y)` and know nothing of the transform."""

    name: str
    transform: Transform | None = None

    @property
    def label(self) -> str:
        """What the engines fit, such as ``log(zinc)``."""
        return f"{self.transform}({self.name})" if self.transform else self.name

    @property
    def shift(self) -> float:
        """The c of log(y + c)."""
        return 1.0 if self.transform is Transform.LOG1P else 0.0

    def forward(self, y: Array) -> Array:
        """From the table's scale to the engines'."""
        return np.log(y + self.shift) if self.transform else y

    def inverse(self, z: Array) -> Array:
        """From the engines' scale to the table's. Right for values and quantiles, not for means."""
        return np.exp(z) - self.shift if self.transform else z

    def log_jacobian(self, z: Vector) -> Vector:
        """What to add to a log density of z = forward(y) to make it a log density of y."""
        return -z if self.transform else np.zeros_like(z)

    def moments(self, mean: Vector, variance: Vector) -> tuple[Vector, Vector]:
        """The mean and sd on the table's scale, taking z to be Normal with these moments.

        Averaging exp(z) over hyperparameter draws instead would be ruled by the few widest draws.
        """
        if not self.transform:
            return mean, np.sqrt(variance)
        expected = np.exp(mean + variance / 2)
        return expected - self.shift, expected * np.sqrt(np.expm1(variance))

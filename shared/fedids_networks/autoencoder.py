"""An autoencoder of benign rows. A large reconstruction error marks an anomaly."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Encoder, log_mean_square

_MAX_LATENT = 12


class Autoencoder(Encoder):
    """One hidden layer on each side of the latent vector.

    Args:
        feature_schema: The columns that it reads.
        classes: Not used.
        hidden: The width of each hidden layer.
        latent: The width of the latent vector. With 0, it is half the number of columns, and 12 at the most.
        all_rows: Learn from attacks too. It then only feeds `encoder_head`, and is no anomaly member.
    """

    def __init__(
        self, feature_schema: FeatureSchema, classes: int, hidden: int = 64, latent: int = 0, all_rows: bool = False
    ) -> None:
        super().__init__(feature_schema, classes)
        self.benign_only = not all_rows
        latent = latent or min(_MAX_LATENT, max(1, len(feature_schema.columns) // 2))
        self.encode = nn.Sequential(nn.Linear(self.inputs, hidden), nn.ReLU(), nn.Linear(hidden, latent))
        self.decode = nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, self.inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, latent + 1): the latent vector, and last the logarithm of the reconstruction error."""
        latent = self.encode(inputs)
        return torch.cat([latent, log_mean_square(self.decode(latent) - inputs)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The mean squared reconstruction error."""
        return nn.functional.mse_loss(self.decode(self.encode(inputs)), inputs)

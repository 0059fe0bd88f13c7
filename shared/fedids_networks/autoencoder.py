"""Learns to rebuild benign rows, so that a large error marks a strange one."""

import torch
from torch import Tensor, nn

from fedids.features.schema import FeatureSchema
from fedids_networks.base import Encoder, log_error

_MAX_LATENT = 12


class Autoencoder(Encoder):
    """Gives the latent vector, and last the logarithm of the error."""

    def __init__(
        self, feature_schema: FeatureSchema, classes: int, hidden: int = 64, latent: int = 0, all_rows: bool = False
    ) -> None:
        super().__init__(feature_schema, classes)
        self.benign_only = not all_rows
        latent = latent or min(_MAX_LATENT, max(1, len(feature_schema.columns) // 2))
        self.encode = nn.Sequential(nn.Linear(self.inputs, hidden), nn.ReLU(), nn.Linear(hidden, latent))
        self.decode = nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, self.inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        latent = self.encode(inputs)
        return torch.cat([latent, log_error(self.decode(latent) - inputs)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decode(self.encode(inputs)), inputs)

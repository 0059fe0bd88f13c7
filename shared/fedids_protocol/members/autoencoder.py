"""Learns to rebuild benign rows, so that a large error marks a strange one."""

import torch
from torch import Tensor, nn

from fedids.space import FeatureSpace
from fedids_protocol.members.encoder import Encoder, log_error

_MOST_LATENT = 12


class Autoencoder(Encoder):
    """Gives the latent vector, and last the logarithm of the error."""

    def __init__(
        self, space: FeatureSpace, classes: int, hidden: int = 64, latent: int = 0, all_rows: bool = False
    ) -> None:
        super().__init__(space, classes)
        self.benign_only = not all_rows
        latent = latent or min(_MOST_LATENT, max(1, len(space.columns) // 2))
        self.encode = nn.Sequential(nn.Linear(self.inputs, hidden), nn.ReLU(), nn.Linear(hidden, latent))
        self.decode = nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, self.inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        latent = self.encode(inputs)
        return torch.cat([latent, log_error(self.decode(latent) - inputs)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decode(self.encode(inputs)), inputs)

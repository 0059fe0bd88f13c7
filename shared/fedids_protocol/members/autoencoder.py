"""Learns to rebuild benign rows, so that a large error marks a strange one."""

import torch
from torch import Tensor, nn

from fedids.space import FeatureSpace
from fedids_protocol.members.encoder import Encoder

_HIDDEN = 64
_MOST_LATENT = 12


class Autoencoder(Encoder):
    """Gives the latent vector, and last the logarithm of the error."""

    benign_only = True

    def __init__(self, space: FeatureSpace, classes: int) -> None:
        super().__init__(space, classes)
        latent = min(_MOST_LATENT, max(1, len(space.columns) // 2))
        self.encode = nn.Sequential(nn.Linear(self.inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, latent))
        self.decode = nn.Sequential(nn.Linear(latent, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, self.inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        latent = self.encode(inputs)
        miss = self.decode(latent) - inputs
        return torch.cat([latent, torch.log((miss * miss).mean(dim=1, keepdim=True) + 1e-6)], dim=1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decode(self.encode(inputs)), inputs)

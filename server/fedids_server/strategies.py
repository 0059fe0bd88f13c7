"""How the sites' changes to a network are combined."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Strategy:
    share_by_class_weight: bool = False  # A site counts by its rows' class weights, so rare attacks are not outvoted.
    control_variates: bool = False  # Karimireddy et al., SCAFFOLD, 2020.
    refit_readout: bool = False  # The last layer is fitted again by summed gradients, which skew cannot bias.
    momentum: float = 0.0  # Of the coordinator's own steps.
    proximal: bool = False  # Li et al., FedProx, 2020.


STRATEGIES = {
    "balanced": Strategy(share_by_class_weight=True, control_variates=True, refit_readout=True, momentum=0.5),
    "fedavg": Strategy(),
    "fedprox": Strategy(proximal=True),
}

"""How the sites' changes to a network are combined."""

from fedids.errors import InputError
from fedids.types import Array
from fedids_networks import installed
from fedids_protocol.settings import Settings


class Strategy:
    """Plain FedAvg. A subclass changes these switches or `step`, and one is made for each network."""

    share_by_class_weight: bool = False  # A site counts by its rows' class weights, so rare attacks are not outvoted.
    control_variates: bool = False  # Karimireddy et al., SCAFFOLD, 2020.
    refit_readout: bool = False  # The last layer is fitted again by summed gradients, which skew cannot bias.
    momentum: float = 0.0  # Of the coordinator's own steps.
    proximal: bool = False  # Li et al., FedProx, 2020.
    _velocity: Array | float = 0.0

    def step(self, change: Array) -> Array:
        """What to add to the parameters, given the weighted mean of the sites' changes in this round."""
        self._velocity = self.momentum * self._velocity + change
        return self._velocity


class Balanced(Strategy):
    share_by_class_weight = control_variates = refit_readout = True
    momentum = 0.5


class FedProx(Strategy):
    proximal = True


STRATEGIES = {"balanced": Balanced, "fedavg": Strategy, "fedprox": FedProx}


def strategy_of(settings: Settings) -> Strategy:
    kind = STRATEGIES.get(settings.strategy) or installed(settings.strategy)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise InputError(f"{settings.strategy} is not a subclass of fedids_server.strategies.Strategy")
    return kind()

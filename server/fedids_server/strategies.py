"""How the sites' changes to a network are combined."""

from fedids.errors import InputError
from fedids.types import FloatArray
from fedids_networks import installed
from fedids_protocol.settings import Settings


class Strategy:
    """Federated averaging (McMahan et al., 2017), and the base class of every other strategy.

    A subclass sets the attributes below, overrides `step`, or both. To use it, set `strategy` in the settings to
    `"package.module:Class"`. The coordinator calls the class without arguments, once for each network, so an instance
    may keep state from round to round. It never sees a single site's change, because those are masked.

    Attributes:
        share_by_class_weight: Weigh each site by its rows' class weights, so that rare attacks are not outvoted.
            Otherwise a site counts by its number of rows.
        control_variates: Correct each site's gradients for its skew (SCAFFOLD; Karimireddy et al., 2020).
        refit_readout: After averaging, fit each classifier's last layer again on summed gradients, which skew cannot
            bias.
        momentum: Of the coordinator's own steps, from 0 up to but not including 1.
        proximal: Pull each site's parameters towards the global ones, with the strength of `[networks] proximal`
            (FedProx; Li et al., 2020).

    Examples:
        A strategy that limits how far a parameter moves in one round:

        >>> import numpy as np
        >>> from fedids_server.strategies import Strategy
        >>> class Cautious(Strategy):
        ...     share_by_class_weight = True
        ...
        ...     def step(self, change):
        ...         return np.clip(change, -0.2, 0.2)
        >>> Cautious().step(np.array([0.1, -0.5]))
        array([ 0.1, -0.2])
    """

    share_by_class_weight: bool = False
    control_variates: bool = False
    refit_readout: bool = False
    momentum: float = 0.0
    proximal: bool = False
    _velocity: FloatArray | float = 0.0

    def step(self, change: FloatArray) -> FloatArray:
        """Decide how the global parameters move in one network round.

        Args:
            change: (trainable parameters,): the weighted mean of the sites' changes. Running statistics, such as a
                batch norm's, are not among them and are always averaged.

        Returns:
            What to add to the parameters, of the same shape.

        Examples:
            >>> import numpy as np
            >>> from fedids_server.strategies import Strategy
            >>> class WithMomentum(Strategy):
            ...     momentum = 0.5
            >>> strategy = WithMomentum()
            >>> [strategy.step(np.array([1.0])).item() for _ in range(3)]
            [1.0, 1.5, 1.75]
        """
        self._velocity = self.momentum * self._velocity + change
        return self._velocity


class Balanced(Strategy):
    """The default, for sites that each see different attacks."""

    share_by_class_weight = True
    control_variates = True
    refit_readout = True
    momentum = 0.5


class FedProx(Strategy):
    """Federated averaging with a proximal term."""

    proximal = True


STRATEGIES = {"balanced": Balanced, "fedavg": Strategy, "fedprox": FedProx}


def new_strategy(settings: Settings) -> Strategy:
    """An instance of the strategy that the settings name.

    Raises:
        InputError: It is not installed here, or is no subclass of `Strategy`.
    """
    kind = STRATEGIES.get(settings.strategy) or installed(settings.strategy)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise InputError(f"{settings.strategy} is not a subclass of fedids_server.strategies.Strategy")
    return kind()

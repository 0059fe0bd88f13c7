"""A site's steps on a shared network."""

import math

import numpy as np
import torch

from fedids.types import Array
from fedids_client.data.splits import SiteRows
from fedids_networks import build
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.neural import MAX_CHANGE, MAX_GRADIENT_NORM, TrainNetwork

_QUIET_GRADIENT = 0.003  # Below this, Adam does not scale a gradient up: each site would do so differently.
_PRIOR_ROWS = 4.0  # The pull of the parameters towards zero, which matters less the more rows there are.


class NeuralHandler:
    """Keeps its optimiser's moments and its own last mean gradient from round to round."""

    def __init__(self, member: str, site: SiteRows) -> None:
        if member not in site.settings.members:
            raise ProtocolError(f"the recipe has no member called {member[:60]!r}")
        self._site = site
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        network = build(
            member,
            site.settings.members[member],
            site.global_schema.feature_schema,
            len(site.global_schema.classes),
            site.global_schema.history_summaries,
        )
        self._network = network.to(self._device)
        if network.benign_only:
            self._examples = site.benign()
        else:  # A synthetic row has no history.
            self._examples = site.training if network.reads_history else site.balanced()
        real = self._examples if network.benign_only else site.training
        self._real_rows, self._real_weight = len(real), real.sample_weight.sum()
        self._cumulative_weights = np.cumsum(self._examples.sample_weight)

        # The parameters are views of one vector, so that a step costs a few operations however many layers there are.
        self._parameters, statistics = network.shared_state()
        self._vector = torch.nn.utils.parameters_to_vector([*self._parameters, *statistics]).detach()
        torch.nn.utils.vector_to_parameters(self._vector, [*self._parameters, *statistics])
        self._zero_gradient = [torch.zeros_like(values) for values in statistics]
        self._optimiser = torch.optim.Adam(
            [self._vector],
            betas=(0.6, 0.99),
            eps=_QUIET_GRADIENT,
            weight_decay=site.settings.networks.weight_decay or _PRIOR_ROWS / sum(site.global_schema.class_rows),
            fused=True,
        )
        self._local_control = torch.zeros_like(self._vector)

    def answer(self, query: TrainNetwork) -> list[Array]:
        if query.parameters.shape != self._vector.shape:
            raise ProtocolError(f"the parameters do not fit the member {query.member!r}")
        if not len(self._examples) or self._site.name not in (query.sites or [self._site.name]):
            return [np.zeros(total.shape) for total in query.sums()]
        start = self._tensor(query.parameters)
        loss, gradient = self._steps(query, start)
        by_rows = self._real_rows / (
            sum(self._site.global_schema.class_rows) + self._site.global_schema.unlabelled_rows
        )
        share = self._real_weight if query.share_by_class_weight else by_rows
        vectors = [
            (self._vector - start).clamp(-MAX_CHANGE, MAX_CHANGE),
            *([] if query.global_control is None else [gradient]),
        ]
        return [np.array([share, share * loss]), *(share * vector.cpu().numpy() for vector in vectors)]

    def _steps(self, query: TrainNetwork, start: torch.Tensor) -> tuple[float, torch.Tensor]:
        """The mean loss and gradient on the way."""
        schedule = self._site.settings.networks
        steps = math.ceil(schedule.local_epochs * len(self._examples) / schedule.batch_rows) or schedule.local_steps
        self._vector.copy_(start)
        self._optimiser.param_groups[0]["lr"] = query.learning_rate
        # Control variates: swap this site's pull for the federation's, so that skewed sites do not drift apart.
        correction = None if query.global_control is None else self._tensor(query.global_control) - self._local_control
        random = self._site.random(query.member, query.round)
        total_loss, total_gradient = torch.zeros((), device=self._device), torch.zeros_like(start)
        for _ in range(steps):
            loss = self._network.loss(*self._batch(random))
            grad = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            gradient = torch.cat([part.reshape(-1) for part in (*grad, *self._zero_gradient)])
            gradient *= MAX_GRADIENT_NORM / gradient.norm().clamp(min=MAX_GRADIENT_NORM)
            total_loss += loss.detach()
            total_gradient += gradient
            if correction is not None:
                gradient += correction
            if query.proximal:
                gradient += query.proximal * (self._vector - start)
            self._vector.grad = gradient
            self._optimiser.step()
        self._local_control = total_gradient / steps
        return float(total_loss) / steps, self._local_control

    def _batch(self, random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Rows drawn in proportion to their weight, which is less noisy than weighting the loss."""
        draws = random.random(self._site.settings.networks.batch_rows) * self._cumulative_weights[-1]
        batch = self._examples.take(np.searchsorted(self._cumulative_weights, draws))
        inputs = batch.rows.windows() if self._network.reads_history else batch.rows.dense()
        return self._tensor(inputs), self._tensor(batch.classes)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self._device)

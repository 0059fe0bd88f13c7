"""A site's steps on a shared network."""

import math

import numpy as np
import torch

from fedids.base import Array
from fedids_client.rows import SiteRows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.members import build
from fedids_protocol.questions.learning import MAX_CHANGE, MAX_GRADIENT_NORM, TrainNetwork

_QUIET_GRADIENT = 0.003  # Below this, Adam does not scale a gradient up: each site would do so differently.
_PRIOR_ROWS = 4.0  # The pull of the parameters towards zero, which matters less the more rows there are.


class Trainer:
    """Keeps its optimiser's moments and its own last mean gradient from round to round."""

    def __init__(self, member: str, site: SiteRows) -> None:
        if member not in site.settings.members:
            raise ProtocolError(f"the recipe has no member called {member[:60]!r}")
        self._site = site
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        network = build(member, site.settings.members[member], site.plan.space, len(site.plan.classes))
        self._network = network.to(self._device)
        if network.benign_only:
            self._examples = site.benign()
        else:  # A synthetic row has no history.
            self._examples = site.training if network.reads_history else site.balanced()
        real = self._examples if network.benign_only else site.training
        self._real_rows, self._real_share = len(real), real.shares.sum()
        self._cumulative_shares = np.cumsum(self._examples.shares)

        # The parameters are views of one vector, so that a step costs a few operations however many layers there are.
        self._parameters, statistics = network.shared_state()
        self._vector = torch.nn.utils.parameters_to_vector([*self._parameters, *statistics]).detach()
        torch.nn.utils.vector_to_parameters(self._vector, [*self._parameters, *statistics])
        self._no_slope = [torch.zeros_like(values) for values in statistics]
        self._optimiser = torch.optim.Adam(
            [self._vector],
            betas=(0.6, 0.99),
            eps=_QUIET_GRADIENT,
            weight_decay=site.settings.networks.weight_decay or _PRIOR_ROWS / sum(site.plan.class_rows),
            fused=True,
        )
        self._own_drift = torch.zeros_like(self._vector)

    def answer(self, question: TrainNetwork) -> list[Array]:
        if question.parameters.shape != self._vector.shape:
            raise ProtocolError(f"the parameters do not fit the member {question.member!r}")
        if not len(self._examples) or self._site.name not in (question.sites or [self._site.name]):
            return [np.zeros(total.shape) for total in question.sums()]
        start = self._tensor(question.parameters)
        loss, gradient = self._steps(question, start)
        by_rows = self._real_rows / (sum(self._site.plan.class_rows) + self._site.plan.unlabelled_rows)
        share = self._real_share if question.share_by_class_weight else by_rows
        vectors = [
            (self._vector - start).clamp(-MAX_CHANGE, MAX_CHANGE),
            *([] if question.drift is None else [gradient]),
        ]
        return [np.array([share, share * loss]), *(share * vector.cpu().numpy() for vector in vectors)]

    def _steps(self, question: TrainNetwork, start: torch.Tensor) -> tuple[float, torch.Tensor]:
        """The mean loss and gradient on the way."""
        schedule = self._site.settings.networks
        steps = math.ceil(schedule.local_epochs * len(self._examples) / schedule.batch_rows) or schedule.local_steps
        self._vector.copy_(start)
        self._optimiser.param_groups[0]["lr"] = question.learning_rate
        # Control variates: swap this site's pull for the federation's, so that skewed sites do not drift apart.
        correction = None if question.drift is None else self._tensor(question.drift) - self._own_drift
        random = self._site.random(question.member, question.round)
        total_loss, total_gradient = torch.zeros((), device=self._device), torch.zeros_like(start)
        for _ in range(steps):
            loss = self._network.loss(*self._batch(random))
            slopes = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
            gradient = torch.cat([part.reshape(-1) for part in (*slopes, *self._no_slope)])
            gradient *= MAX_GRADIENT_NORM / gradient.norm().clamp(min=MAX_GRADIENT_NORM)
            total_loss += loss.detach()
            total_gradient += gradient
            if correction is not None:
                gradient += correction
            if question.proximal:
                gradient += question.proximal * (self._vector - start)
            self._vector.grad = gradient
            self._optimiser.step()
        self._own_drift = total_gradient / steps
        return float(total_loss) / steps, self._own_drift

    def _batch(self, random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Rows drawn in proportion to their weight, which is less noisy than weighting the loss."""
        draws = random.random(self._site.settings.networks.batch_rows) * self._cumulative_shares[-1]
        batch = self._examples.take(np.searchsorted(self._cumulative_shares, draws))
        inputs = batch.rows.windows() if self._network.reads_history else batch.rows.dense()
        return self._tensor(inputs), self._tensor(batch.classes)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self._device)

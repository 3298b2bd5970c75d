"""Contrastive divergence on a log of ratings. A step updates only the items in its batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...backend import Arrays, HostNoise
from ...data import Batches
from ...data.ratings import Ratings
from ...networks.user_rbm import RatingBatch, UserRbm
from ...sampling.step_context import StepContext
from ...settings import OPTIMIZER_TYPES, Settings
from ...units import Spin
from .base import GradientEstimate, Objective, TrainingInputs

#: The parameters that have a row for each item.
ITEM_PARAMETERS = "weights", "visible_bias"
#: How much slower a gathered multiply-add is than one in a dense product.
GATHER_COST = 500


class RatingsObjective(Objective):
    unused_settings = (
        *("sampler", "n_chains", "n_temperatures", "mean_field_steps", "gradient", "averaging"),
        *("sparsity_target", "sparsity_cost", "dropout", "input_dropout"),
    )
    data: Ratings

    def __init__(self, inputs: TrainingInputs) -> None:
        item_count, self._hidden_count = (layer.size for layer in inputs.state.layers)
        super().__init__(inputs, inputs.state.parameter_specs.values())
        self._rating_counts = np.bincount(self.data.log.indices, minlength=item_count)

    @property
    def work_per_evaluation(self) -> float:
        rating_count = self.batch_size * self.data.log.nnz / len(self.data)
        return GATHER_COST * self.settings.k * rating_count * self._hidden_count

    def _resolve_settings(self, settings: Settings) -> Settings:
        if settings.schedule == "adaptive":
            raise ValueError('Recommender does not support schedule="adaptive".')
        if OPTIMIZER_TYPES[settings.optimizer].requires_loss:
            raise ValueError(f'Recommender does not support optimizer="{settings.optimizer}".')
        settings = replace(settings, averaging=0.0)
        return self.defaults.resolve_ratings(settings, self._hidden_count, self.data)

    def run_update(
        self, update: Callable[[StepContext], None], arrays: Arrays, batches: Batches
    ) -> None:
        """Gather the batch's rows of each parameter and optimizer array, and scatter them back."""
        self._batch = RatingBatch(self.data.log, batches.get_batch(arrays)[0][:, 0])
        items = self._batch.item_indices
        names = (name for name in arrays if name.endswith(ITEM_PARAMETERS))
        gathered = {name: arrays[name].take(items, axis=0) for name in names}
        update(StepContext({**arrays, **gathered}, batches, self.settings, HostNoise))
        for name, rows in gathered.items():
            arrays[name][items] = rows

    def compute_gradient(self, context: StepContext) -> GradientEstimate:
        rbm, batch = UserRbm.from_arrays(context.arrays), self._batch
        users, items = batch.users, batch.items
        data = chains = rbm.compute_residuals(batch)[0]
        data_field = field = rbm.compute_field(batch, data)
        for _ in range(self.settings.k):
            hidden = Spin().sample(field, context.noise).astype(np.float32)
            means = rbm.compute_visible_means(hidden, users, items)
            chains = means + context.noise.normal(means.shape)
            field = rbm.compute_field(batch, chains)
        positive, negative = np.tanh(data_field), np.tanh(field)
        # An item's prior is divided among its ratings.
        prior = rbm.baseline.item_prior * rbm.item_bias / self._rating_counts[batch.item_indices]
        errors = data - rbm.compute_visible_means(positive, users, items) - prior[items]
        totals = {
            "weights": batch.sum_by_item(data, positive) - batch.sum_by_item(chains, negative),
            "visible_bias": np.bincount(items, errors).astype(np.float32),
            "hidden_bias": (positive - negative).sum(axis=0),
        }
        return GradientEstimate({name: total / len(positive) for name, total in totals.items()})

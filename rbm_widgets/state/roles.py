"""The roles and the arrays that several packages use. A sampler or an optimizer defines its own."""

from __future__ import annotations

from .specs import ArrayRole

#: The biases of independent units with the data's means, from which tempering starts.
BASE = ArrayRole("base", "model", is_in_snapshot=True)
#: The same for a hidden layer, while it is the lowest layer of the network that a stage trains.
STAGE_BASE = ArrayRole("base", "stage", is_reset_on_growth=True, is_in_snapshot=True)
COUNT = ArrayRole("count", "model", is_in_snapshot=True)
NOISE = ArrayRole("noise", "model", is_in_snapshot=True)
FIXED = ArrayRole("fixed", "model", is_in_snapshot=True, is_constant=True)
CLUSTERS = ArrayRole("clusters", "model", is_in_snapshot=True, is_constant=True)
MIXING = ArrayRole("mixing", "stage", is_in_snapshot=True)
CHAINS = ArrayRole("chains", "chains", is_in_snapshot=True)
#: The optimizer's value of a parameter. The parameter itself is the running average of these.
ITERATE = ArrayRole("iterate", on_edit="copy")

NOISE_KEY = NOISE.get_name("key")
STEP_COUNT, ROW_COUNT = COUNT.get_name("steps"), COUNT.get_name("rows")
#: The number of the layer in pretraining, or 0 in the last stage; and the stage's first step.
STAGE_NUMBER, STAGE_START = COUNT.get_name("stage"), COUNT.get_name("stage_start")
#: The mean of each cluster of the training data, from which annealing starts, and its share.
CLUSTER_MEANS = CLUSTERS.create_spec("means", (None, "visible"))
CLUSTER_SHARES = CLUSTERS.create_spec("shares")
#: Whether the stage's chains have been found stuck, and where they were at the last test of that.
IS_STUCK, POSITIONS = map(MIXING.create_spec, ("is_stuck", "positions"))
#: Whether nothing but a few steps has changed the stage's first weights.
IS_PRISTINE = ArrayRole("origin", "stage", on_edit="drop").create_spec("is_pristine")
#: For word counts, a row of the median length.
TYPICAL_ROW = BASE.get_name("row")
#: The values that a feed-forward network puts in place of missing inputs.
INPUT_MEAN = FIXED.get_name("mean")
#: A recommender's ratings, as the parts of a CSR matrix, and the fields of its `Baseline`.
RATING_LOG = FIXED.get_name("starts"), FIXED.get_name("items"), FIXED.get_name("ratings")
RATING_BASELINE = FIXED.get_name("baseline")

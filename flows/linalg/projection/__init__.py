"""`transform`, and what every flow shares that applies a model to rows.

It uses `covariance`, `panels`, `dense`, `job` and all below them.
"""

from ._flow import transform
from ._inputs import matching_samples, open_model
from ._labels import observation_labels
from ._linear import Deliver, LinearMap, chunk_shares, plan_linear, project

__all__ = [
    "Deliver",
    "LinearMap",
    "chunk_shares",
    "matching_samples",
    "observation_labels",
    "open_model",
    "plan_linear",
    "project",
    "transform",
]

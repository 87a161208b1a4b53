"""The scree of principal components, and the first scores."""

from typing import Any

import numpy as np

from ._axes import axes_or_new, whole_ticks


def plot_components(shares: np.ndarray, scores: np.ndarray | None, ax: Any) -> Any:
    scree, *beside = axes_or_new(ax, 1 if scores is None else 2)
    scree.plot(np.arange(1, len(shares) + 1), shares, marker="o", markersize=4)
    scree.set(xlabel="component", ylabel="share of the variance", ylim=(0, None))
    whole_ticks(scree.xaxis)
    if beside and scores is not None:
        names = [f"PC{number} ({share:.1%})" for number, share in enumerate(shares[:2], 1)]
        if scores.shape[1] == 1:
            beside[0].hist(scores[:, 0], bins=40)
        else:
            beside[0].scatter(*scores.T, s=8, alpha=0.5, linewidths=0)
        beside[0].set(xlabel=names[0], ylabel=[*names, "observations"][1])
        beside[0].set_title(f"{len(scores):,} observations", fontsize="medium")
    return scree

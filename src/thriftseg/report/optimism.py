"""How much the winner's score flatters it, when the same images both chose it and scored it.

The choice is made again on resamples of the groups, and judged on the groups that each leaves out (Tsamardinos et al.
2018). A winner is judged against the mean of all arms on those groups, since a few groups alone lack rare classes.
"""

import numpy as np
from numpy.typing import NDArray

from thriftseg.formats.scores import mean_iou

RESAMPLES = 1000


def optimism(arms: list[list[NDArray[np.int64]]]) -> float:
    """From each arm's seeds' (groups, 3, classes) counts."""
    groups = len(arms[0][0])
    drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    drawn = drawn[(drawn == 0).any(1)]
    if len(arms) == 1 or not len(drawn):
        return 0.0

    def scores(weights: NDArray) -> NDArray[np.float64]:
        """(arms, resamples)"""
        by_seed = ([mean_iou(np.tensordot(weights.astype(float), counts, 1)) for counts in seeds] for seeds in arms)
        return np.array([np.mean(each, axis=0) for each in by_seed])

    whole, left_out = scores(np.ones((1, groups))), scores(drawn == 0)
    leads = np.take_along_axis(left_out, scores(drawn).argmax(0)[None], 0) - left_out.mean(0)
    return max(float(whole.max() - whole.mean() - leads.mean()), 0.0)

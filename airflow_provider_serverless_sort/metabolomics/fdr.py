"""False discovery rates from the scores of targets and decoys."""

import numpy as np

from .ions import DECOYS_PER_TARGET
from .ragged import Floats

#: The rates, in percent, at which annotations are counted. Those within the last are accepted.
FDR_LEVELS = (5, 10, 20)


def false_discovery_rates(targets: Floats, decoys: Floats) -> Floats:
    """For each target of one adduct, the lowest estimated rate of any score threshold that admits it."""
    thresholds = np.sort(targets)
    targets_above = len(targets) - np.searchsorted(thresholds, thresholds)
    decoys_above = decoys.size - np.searchsorted(np.sort(decoys, axis=None), thresholds)
    rates = np.minimum.accumulate((decoys_above + 1) / (DECOYS_PER_TARGET * (targets_above + 1)))
    return np.asarray(rates[np.searchsorted(thresholds, targets)])

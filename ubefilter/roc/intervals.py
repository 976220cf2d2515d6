"""What a count of errors shows about their rate."""

import math

import numpy as np

CONFIDENCE = 0.95


def upper_bound(events: float, trials: float, confidence: float = CONFIDENCE) -> float:
    """The exact one-sided (Clopper-Pearson) bound on a rate. Fractions round to the safe side."""
    seen, size = math.ceil(events - 1e-9), math.floor(trials + 1e-9)
    if seen >= size:
        return 1.0
    counts = np.arange(seen + 1)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log((size - counts[:-1]) / counts[1:]))])
    low, high = seen / size, 1.0
    for _ in range(50):
        rate = (low + high) / 2
        log_chances = log_ways + counts * math.log(rate) + (size - counts) * math.log1p(-rate)
        if np.exp(log_chances).sum() > 1 - confidence:
            low = rate
        else:
            high = rate
    return high


def lower_bound(events: float, trials: float, confidence: float = CONFIDENCE) -> float:
    return 1 - upper_bound(trials - events, trials, confidence)


def trials_needed(rate: float) -> int:
    """How many trials without an event it takes to show that a rate is at most this."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate)) if rate < 1 else 1

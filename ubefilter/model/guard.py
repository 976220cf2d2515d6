"""How the header's score and the body's add up, so that neither can be used to hide the other.

A spammer can pad the body with good text, or borrow the header of a personal reply. Either way
one half looks good and the other does not, which is rare in honest mail.
"""

ACCUSES, EXCUSES = 0.05, -0.2
"""Scores of the worse half of a site's model, where usual good mail has about -0.45."""


def guarded(header: float, body: float, handicap: float | None) -> float:
    """The sum, or twice the worse half less the handicap, if that is more. None is no guard."""
    total = header + body
    return total if handicap is None else max(total, 2 * max(header, body) - handicap)


def leeway(header: float, body: float) -> float:
    """More handicap where neither half accuses. Nothing is being hidden then, so both count."""
    calm = (ACCUSES - max(header, body)) / (ACCUSES - EXCUSES)
    return abs(header - body) * min(max(calm, 0.0), 1.0)


def guard_factors(header: float, body: float, handicap: float | None) -> tuple[float, float]:
    """For explanations, what each half counts for. Their products add up to `guarded`."""
    low, high = sorted((header, body))
    added = guarded(header, body, handicap) - (header + body)
    # First the better half excuses less, and then the worse one accuses more.
    unexcused = min(added, -low) if low < 0 else 0.0
    of_low = 1 + unexcused / low if low < 0 else 1.0
    of_high = 1 + (added - unexcused) / high if high > 0 else 1.0
    return (of_high, of_low) if header > body else (of_low, of_high)

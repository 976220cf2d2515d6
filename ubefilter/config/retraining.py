"""[retraining]: which labels `retrain` trusts, and how many models it keeps."""

from typing import Annotated

from msgspec import Meta

from ubefilter.config.section import Section


class RetrainingSettings(Section, frozen=True):
    keep_models: Annotated[int, Meta(ge=1, le=500)] = 10
    """Fully trained models that are kept to roll back to."""
    max_mislabelled: Annotated[float, Meta(gt=0, le=1)] = 0.15
    """The share of the good mail, or of the spam, that may look wrongly labelled."""
    trust_flagged: bool = False
    """Give full weight to mail that ubefilter flagged. For sites where people check all of Junk."""

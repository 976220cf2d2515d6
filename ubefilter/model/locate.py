"""Which model file a command uses when none is named."""

import os
from pathlib import Path

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.files import shipped

ACTIVE = "active.model"


def starter_path() -> Path:
    """$UBEFILTER_STARTER names another, such as one that has not seen the mail of a benchmark."""
    return Path(os.environ.get("UBEFILTER_STARTER") or shipped("models") / "starter.model")


def model_path(config: Config) -> Path:
    """The configured model, else the site's active one, else the starter."""
    if config.model is not None:
        return config.model
    active = config.state_dir / ACTIVE
    try:
        # Not `exists`: a dangling link is a fault to report, never a reason to use the starter.
        os.lstat(active)
    except (FileNotFoundError, NotADirectoryError):
        return starter_path()
    except OSError as error:
        raise UbefilterError(
            f"cannot look for the active model in {config.state_dir}: {error.strerror}.\n"
            "Run this as the service's user, or name a model with --model."
        ) from error
    return active

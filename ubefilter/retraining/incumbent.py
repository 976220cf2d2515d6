"""The model that a new one has to measure up to, and what is known of its training mail."""

from dataclasses import dataclass

from msgspec.structs import replace

from ubefilter.config.site import Config
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.model.model import Model
from ubefilter.retraining.labels import Labels, read_labels
from ubefilter.retraining.site_mail import Item


@dataclass(frozen=True, eq=False)
class Incumbent:
    model: Model
    labels: Labels | None
    is_starter: bool

    @property
    def name(self) -> str:
        return "the starter" if self.is_starter else "the active model"

    def never_saw(self, item: Item) -> bool:
        if self.labels is not None:
            return item.key not in self.labels
        # A file may have been trained on any mail that arrived before it was written.
        return self.is_starter or (item.arrived or 0) > self.model.created


def load_incumbent(config: Config) -> Incumbent:
    """The active model, else the starter. Promotion never replaces a configured `model`."""
    path = model_path(replace(config, model=None))
    model = load_model(path)
    return Incumbent(model, read_labels(path), model.is_starter or path.parent != config.state_dir)

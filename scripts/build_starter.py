"""Build models/starter.model from the corpora's training splits: python -m scripts.build_starter"""

import sys
from pathlib import Path

from benchmarks.corpora import SITES, find_corpus
from ubefilter.cli.main import main
from ubefilter.files import write_atomically
from ubefilter.mailboxes.labelled import LabelledMail
from ubefilter.retraining.labels import encode_labels, key

ROOT = Path(__file__).resolve().parents[1]


def build() -> int:
    ham, spam = (
        [find_corpus(site) / "train" / label for site in SITES] for label in ("ham", "spam")
    )
    model = ROOT / "models/starter.model"
    flags = ["--recipe", ROOT / "training/starter.toml", "--ham", *ham, "--spam", *spam]
    # An empty configuration, so that this machine's costs stay out of the model.
    status = main(["train", "--config", "/dev/null", "--out", str(model), *map(str, flags)])
    if status == 0:
        # `retrain` must not test the starter on mail that it was trained on.
        labels = {key(message.identity): message.is_spam for message in LabelledMail(ham, spam)}
        write_atomically(model.with_suffix(".labels"), encode_labels(labels))
    return status


if __name__ == "__main__":
    sys.exit(build())

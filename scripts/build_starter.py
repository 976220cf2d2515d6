"""Build the files in models/ from the public corpora: python -m scripts.build_starter"""

from pathlib import Path

import numpy as np

from benchmarks.starter_mail import build_starter, site_paths, starter_corpus, starter_recipe
from ubefilter.cli.summary import print_summary
from ubefilter.files import write_atomically
from ubefilter.learners.base import Floats
from ubefilter.model.file import save_model
from ubefilter.model.gram_scorer import GramScorer
from ubefilter.retraining.labels import encode_labels, key
from ubefilter.trainer.corpus import Corpus
from ubefilter.trainer.folds import site_folds
from ubefilter.trainer.general import encode_held_out, held_out_path, score_rows
from ubefilter.trainer.ngram_family import NgramFamily

MODEL = Path(__file__).resolve().parents[1] / "models/starter.model"


def held_out_scores(corpus: Corpus) -> Floats:
    """Each message's scores under a fit to the other sites."""
    vectors, family = corpus.vectors, NgramFamily(starter_recipe())
    scores = np.zeros((len(corpus.entries), 2))
    for fold in site_folds(corpus, site_paths(corpus)):
        (fit,) = family.fit(vectors, fold.train, fold.test[:0], family.variants)
        scorer = fit.export()
        assert isinstance(scorer, GramScorer)
        scores[fold.test] = score_rows(scorer, vectors, fold.test)
    return scores


def build() -> None:
    corpus = starter_corpus()
    print_summary(save_model(build_starter(), MODEL), in_json=False)
    # Neither `retrain` nor validation may test the starter on mail that it was trained on.
    keys = [key(entry.identity) for entry in corpus.entries]
    labels = dict(zip(keys, corpus.vectors.is_spam.tolist(), strict=True))
    write_atomically(MODEL.with_suffix(".labels"), encode_labels(labels))
    scores = encode_held_out(corpus.vectors.keys, held_out_scores(corpus))
    write_atomically(held_out_path(MODEL), scores)


if __name__ == "__main__":
    build()

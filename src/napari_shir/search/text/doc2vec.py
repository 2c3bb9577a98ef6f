"""The second paper's text ranking: doc2vec with gensim's defaults, in 100 dimensions."""

import threading
from collections.abc import Sequence

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.models.doc2vec_inner import train_document_dm

from napari_shir.reports.analysis import words
from napari_shir.search.ranking import Vectors

DIMENSIONS = 100


class Doc2VecIndex:
    """Trains doc2vec on the archive's reports, and compares a text with them."""

    def __init__(self, texts: Sequence[str]) -> None:
        documents = [TaggedDocument(words(text), [n]) for n, text in enumerate(texts)]
        self._model = Doc2Vec(vector_size=DIMENSIONS, workers=1)  # more would not be repeatable
        self._model.build_vocab(documents)
        self._inferring = threading.Lock()
        self._vectors = np.zeros((len(texts), DIMENSIONS), np.float32)
        if len(self._model.wv):
            self._model.train(documents, total_examples=len(texts), epochs=self._model.epochs)
            self._vectors = self._model.dv.get_normed_vectors()

    def cosine(self, text: str) -> Vectors:
        """Compare a text with each report. Unlike gensim's `infer_vector`, this is repeatable."""
        model, vector = self._model, np.zeros((1, DIMENSIONS), np.float32)
        if known := [word for word in words(text) if word in model.wv]:
            with self._inferring:
                model.random = np.random.RandomState(0)
                for rate in np.linspace(model.alpha, model.min_alpha, model.epochs):
                    train_document_dm(
                        model,
                        known,
                        [0],
                        rate,
                        learn_words=False,
                        learn_hidden=False,
                        doctag_vectors=vector,
                        doctags_lockf=np.ones(1, np.float32),
                    )
        return self._vectors @ vector[0] / max(float(np.linalg.norm(vector)), 1e-9)

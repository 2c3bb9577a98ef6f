"""Whether a small sentence encoder would help short queries, alone or beside the terms.

    python benchmarks/text_search/sentence_encoder.py TABLE development|held-back

The encoder is all-MiniLM-L6-v2 on ONNX Runtime, so it needs no torch. It reads a report's organ and
diagnosis line, which suits it far better than a scanned page. `queries.py` describes the queries.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from queries import TOP, precision, read_cases, read_queries

from napari_shir.reports.analysis import analyse
from napari_shir.reports.categories import Rules
from napari_shir.search.text.report_index import ReportIndex

MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = (0, 0.1, 0.25, 0.5, 1)


def load_encoder():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def encode(text):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return encode


def headline(report, rules):
    line, organ = rules.diagnosis(report), rules.organ(report)
    return f"{organ.value if organ else ''}: {line.words if line else report[:300]}"


def main(table, half):
    cases, queries, rules = list(read_cases(table).values()), read_queries(half), Rules.load()
    index = ReportIndex.of([analyse(case["report"], rules) for case in cases], rules)
    start = time.process_time()
    encode = load_encoder()
    print(f"Loading the encoder takes {time.process_time() - start:.2f} s of CPU.")
    vectors = np.array([encode(headline(case["report"], rules)) for case in cases])

    def mean_precision(scores):
        best = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
        pairs = zip(queries, best, strict=True)
        return np.mean([precision(query, [cases[n] for n in own]) for query, own in pairs])

    typed = [query["query"] for query in queries]
    corrected = [index.slips.corrected(text)[0] for text in typed]
    by_terms = np.array([index.likeness(analyse(text, rules)) for text in corrected])
    written_out = [rules.terms.read(text, is_short=True).affirmed for text in corrected]
    for name, texts in (("as typed", typed), ("written out by the vocabulary", written_out)):
        by_encoder = np.array([encode(text) for text in texts]) @ vectors.T
        for weight in WEIGHTS:
            mixed = mean_precision((1 - weight) * by_terms + weight * by_encoder)
            print(f"Queries {name}, the encoder's weight {weight}: P@5 {mixed:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("half", choices=("development", "held-back"))
    arguments = parser.parse_args()
    main(arguments.table, arguments.half)

"""Cross-validates by patient, beside the baselines, and writes run files and a report.

Start with `evaluate` in `cross_validation.py`. In each fold, `methods.py` makes the methods to
compare, and `answers.py` scores each query. `summary.py` adds the intervals, and `report.py` writes
the HTML.
"""

from napari_shir.evaluation.cross_validation import EvaluateOptions, evaluate
from napari_shir.evaluation.summary import Evaluation

__all__ = ["EvaluateOptions", "Evaluation", "evaluate"]

"""`Engine`, which answers the CLI and the model server. Start with `engine.py`.

A recommendation goes through these modules, in order:

- `queries` checks the request and finds its slides and patients, with `query_files`.
- `served_library` decides which cases may answer it, with `filters`.
- `encoding` turns its views into vectors.
- `image_query` and `text_query` score every case. The first gives an `image_result`.
- `model_vote` decides whether a model's shares may be shown.
- `answer` makes the matches and the differential.
- `real_places` takes out the places that features without coordinates only seem to have.

`index_updater` keeps the tissue index loaded and up to date. `snapshot` holds the parsed cases, and
`report_tables` their reports' index. `paper_methods` has the published methods, for comparison.

A search by text must start in under 2 s, and importing torch takes longer. So `Engine` imports
three things late: `image_engine`, training and evaluation. `image_query`, `index_updater`,
`paper_methods`, `telling_places` and `encoding` are reached only through `image_engine`. The other
modules may name their classes under `TYPE_CHECKING`. `tests/cli/test_startup.py` checks this.
"""

import napari_shir.model  # noqa: F401  (its settings must precede a script's own import of torch)
from napari_shir.engine.engine import Engine
from napari_shir.options import EvaluateOptions, TrainOptions

__all__ = ["Engine", "EvaluateOptions", "TrainOptions"]

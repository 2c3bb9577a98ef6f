"""The networks that turn tiles into features, and a path's features into a diagnosis.

Start with `trained.py`, where `TrainedModel` puts the parts together. `encoders/` turns tiles into
features, and `runtime/` runs an encoder quickly. `dranet/` is the paper's network, and `heads/` has
the small models beside it. A search imports neither timm nor torch-geometric: `user_cache.py` and
`dranet/layers.py` make that possible.

Import this package before torch, because the settings below must come first.
"""

import os
import warnings
from importlib import import_module

# Both libraries report usage to their makers unless told not to before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# By default torch's threads spin while they wait. With the viewer on the same cores, that made
# DRA-Net's step over twenty times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# torch-geometric triggers this on import; a user can do nothing about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)


def import_network_libraries() -> None:
    """Import the libraries that are otherwise imported only once a network has to be built."""
    for name in ("timm", "torch_geometric"):
        import_module(name)

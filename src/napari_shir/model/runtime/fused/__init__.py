"""An EfficientNet compiled into CPU kernels. Only `model.runtime` imports this.

Read docs/contributing/fused-kernels.md first. `network.py` writes the program out of the loops in
`kernels.py`, `jit.py` compiles it, and `program.py` caches it.
"""

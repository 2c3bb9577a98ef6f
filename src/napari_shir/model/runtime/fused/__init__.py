"""An EfficientNet compiled into CPU kernels. Only `model.runtime` imports this."""

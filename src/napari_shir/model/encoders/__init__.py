"""The networks that turn tiles into features.

Start with `encoder.py`. `pretrained.py` finds an encoder's weights, and `tiles.py` feeds it a
slide's tiles. `stages.py` splits an EfficientNet into the parts that fine-tuning needs.
"""

"""The fast ways to run an encoder: fused kernels or ONNX Runtime on a CPU, torch on a GPU.

Start with `interface.py`, which has the `Runtime` protocol and chooses among the three.
"""

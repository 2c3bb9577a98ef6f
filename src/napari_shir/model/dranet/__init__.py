"""DRA-Net, which turns a path's features into a diagnosis and a hash code.

Start with `network.py`. `graph.py` makes a graph of each view, and `gcn.py` turns that into a
vector, with the graph layers of `layers.py`. `losses.py` is for training. Equation numbers are
those of the DRA-Net paper.
"""

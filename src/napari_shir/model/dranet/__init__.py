"""DRA-Net, which turns a path's features into a diagnosis and a hash code."""

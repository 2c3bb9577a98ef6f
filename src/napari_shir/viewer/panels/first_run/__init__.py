"""An empty dock: the sample library, and importing cases."""

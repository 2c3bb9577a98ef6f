"""Training from the dock, and the choice of model."""

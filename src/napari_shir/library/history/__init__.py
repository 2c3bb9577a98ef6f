"""What was changed in a library, and undoing it."""

"""What is asked of the model, and its answers, as evented models that know no Qt."""

"""What a model is fitted on: examples, samples of tiles, batches and augmentation."""

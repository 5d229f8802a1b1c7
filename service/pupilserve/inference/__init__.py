"""Model metadata, and the engines that run a model on a batch: embedded or on Triton."""

"""A training run in a `model_dir`: starting it, resuming it, and keeping its best model."""

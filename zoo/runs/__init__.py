"""The life of a `model_dir`: start, resume, follow and publish."""

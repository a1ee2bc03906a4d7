"""What a model leaves on disk: checkpoints and SavedModels."""

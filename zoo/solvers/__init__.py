"""What one step of training does with its data."""

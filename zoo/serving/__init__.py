"""`zoo serve`: TensorFlow Serving's REST and gRPC protocols, over exports and their deltas."""

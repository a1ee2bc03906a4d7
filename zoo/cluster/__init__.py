"""Training on TensorFlow's parameter-server engine: roles, tasks, and a local launcher."""

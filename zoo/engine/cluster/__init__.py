"""Training on TensorFlow's parameter servers: roles, jobs, and a local launcher."""

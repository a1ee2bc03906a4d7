"""The training loop, its callbacks, and the executors that run its steps."""

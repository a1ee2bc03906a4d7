"""Schemas, batches, and the readers that turn users' data into them."""

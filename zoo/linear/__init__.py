"""Linear models: their terms, their per-sample and full-batch solvers, and their weights."""

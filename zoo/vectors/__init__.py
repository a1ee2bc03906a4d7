"""Trained vectors: their tokens, neighbours, files and export."""

"""Tells from a sample what a column holds, or says that it cannot."""

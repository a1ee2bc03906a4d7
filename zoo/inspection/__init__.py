"""Looks into trained models: their tables, how two of them compare, and how one reads a row."""

"""Sentences of tokens, and the indexed corpus that they are encoded into."""

"""Pretrained networks on the ragged Transformer, which take the weights that transformers saves."""

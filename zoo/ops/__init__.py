"""Fused C++ ops, and their twins in stock TensorFlow ops."""

"""Estimates of bits, scores and search work, from readings alone."""

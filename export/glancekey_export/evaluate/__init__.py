"""Measuring a bundle through the real lockers."""

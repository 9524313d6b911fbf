"""Metrics, data sets and the simulated user."""

"""Saved models and prediction. Nothing here imports Lightning."""

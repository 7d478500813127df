"""Trained models: saving, loading and applying them."""

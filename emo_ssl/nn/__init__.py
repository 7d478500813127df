"""Backbones, heads, losses and augmentations in plain torch. Nothing here knows of a trainer, a task or a config."""

"""What the commands share: Hydra, and errors that are short."""

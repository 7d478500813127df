"""Self-supervised EEG emotion recognition, leak-free by default."""

__version__ = "0.1.0"

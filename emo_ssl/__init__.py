"""Self-supervised EEG emotion recognition, leak-free by default."""

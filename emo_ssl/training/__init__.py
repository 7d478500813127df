"""One fold: a DataModule and stages in, a trained network out."""

"""The one driver: folds, stages, resume and loggers."""

"""From trials to batches: the store, windows, protocols, samplers and DataModules."""

"""The methods and baselines, one folder or file each."""

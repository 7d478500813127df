"""One reader per dataset: files in, trials out."""

"""From a command line to validated settings. Only this folder knows Hydra, and only the commands import it."""

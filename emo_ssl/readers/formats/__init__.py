"""File formats of recordings. `opening.open_file` chooses among them, and `Recording` is what the rest uses."""

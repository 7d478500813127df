"""What the commands share: their arguments, and what they print. Nothing below imports this."""

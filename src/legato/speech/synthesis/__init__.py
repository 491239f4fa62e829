"""Which voice says a passage, and what happens when it fails."""

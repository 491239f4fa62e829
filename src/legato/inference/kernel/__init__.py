"""Chains of streaming convolutions: `chain` describes one, and `network` runs it."""

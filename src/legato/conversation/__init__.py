"""Turn taking, history and storage."""

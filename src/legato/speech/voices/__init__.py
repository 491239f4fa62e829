"""Which voices exist, which are loaded, and which are failing."""

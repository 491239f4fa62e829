"""The routes, each of which translates one protocol."""

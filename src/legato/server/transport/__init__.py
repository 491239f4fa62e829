"""HTTP and WebSocket connections, and their limits."""

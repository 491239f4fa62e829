"""From the chat model to the client's loudspeaker."""

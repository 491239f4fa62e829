"""What a Python program holds: `Speaker`, its streams and the sound device."""

"""What Piper and Kokoro share: speaking a sentence in short steps, before all of it is known."""

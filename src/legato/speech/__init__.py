"""Text in; one ordered, timed stream of audio out."""

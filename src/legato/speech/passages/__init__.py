"""The unread text of an utterance, and where it is cut."""

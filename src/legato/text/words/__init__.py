"""The second pass: prose becomes spoken words and breaks."""

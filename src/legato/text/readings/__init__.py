"""What a person says for numbers, addresses, abbreviations and signs."""

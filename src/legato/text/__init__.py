"""Tokens in; spoken words and breaks out."""

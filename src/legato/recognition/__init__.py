"""Voice activity and recognisers."""

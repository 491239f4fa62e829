"""One utterance as its consumer sees it: paced, encoded and followed by a playhead."""

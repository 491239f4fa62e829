"""From each passage's sound to one timeline: trimming, pauses, word times and visemes."""

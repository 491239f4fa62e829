"""PCM, resampling, fades and codecs."""

"""Voice activity detection (VAD) and speech recognition (ASR)."""

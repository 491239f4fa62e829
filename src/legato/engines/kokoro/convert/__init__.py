"""Takes Kokoro's graph apart. Only a first run imports this, since the onnx package is slow to import."""

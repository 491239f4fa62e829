"""CTranslate2, on which the local recogniser and the built-in chat model run. Needs the `talk` extra."""

import os

# Read when CTranslate2 loads. By default an idle OpenMP thread spins for milliseconds on a core that
# speech may need; this is just enough to bridge the gaps between one model's operations.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

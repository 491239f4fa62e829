"""Usage: MODEL FOLDER. Fills the folder with a voice's derived graphs, or with the reason why not."""

import sys
from pathlib import Path

from legato.engines.piper.convert.derive import derive

if __name__ == "__main__":
    try:
        derive(Path(sys.argv[1]), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(error.strerror or str(error))

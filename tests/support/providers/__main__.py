"""python -m tests.support.providers NAME ['{"latency": 0.2}']

Prints the stand-in's settings as JSON, and serves until standard input closes.
"""

import json
import sys

from tests.support.providers.base import Behaviour
from tests.support.providers.catalog import STAND_INS

behaviour = Behaviour(**json.loads(sys.argv[2])) if len(sys.argv) > 2 else Behaviour()
with STAND_INS[sys.argv[1]](behaviour) as stand_in:
    print(json.dumps(stand_in.settings()), flush=True)
    sys.stdin.read()

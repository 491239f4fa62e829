"""python -m tests.support.providers NAME ['{"latency": 0.2}']

Prints the stand-in's settings as JSON, and serves until standard input closes. Answers each line of
input with the seconds that it took from the last request to its first audio.
"""

import json
import sys

from tests.support.providers.base import Behaviour
from tests.support.providers.catalog import STAND_INS

behaviour = Behaviour(**json.loads(sys.argv[2])) if len(sys.argv) > 2 else Behaviour()
with STAND_INS[sys.argv[1]](behaviour) as stand_in:
    print(json.dumps(stand_in.settings()), flush=True)
    for _ in sys.stdin:
        print(stand_in.requests[-1].first_audio - stand_in.requests[-1].arrived, flush=True)

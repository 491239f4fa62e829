"""The second thread, when it cannot start and after a fork."""

import subprocess
import sys
import threading

import numpy as np

from legato.inference.kernel import chain, compiling, library
from legato.inference.kernel.network import Network

FORKING = """
import os, threading
import numpy as np
from legato.inference.kernel import chain, library
from legato.inference.kernel.network import Network

library.usable_cpus = lambda: 2
network = Network(chain.convolve(chain.ChainInput("x", 4), np.ones((4, 4, 3), "f")), 1)

def step():
    return network.run(network.start(), {"x": np.ones((9, 4))}, urgent=True)[1].tobytes()

expected = step()
if not os.fork():
    os._exit(0 if step() == expected and threading.active_count() == 2 else 1)
assert os.wait()[1] == 0
"""


def test_a_forked_process_gets_a_helper_of_its_own():
    """Its steps would otherwise wait in the queue of the parent's for ever, with all their memory."""
    subprocess.run([sys.executable, "-c", FORKING], check=True)


def test_an_urgent_step_runs_alone_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(library, "usable_cpus", lambda: 2)
    kernel = library.NativeKernel(compiling.SOURCES / compiling.library_name())
    network = Network(chain.convolve(chain.ChainInput("x", 4), np.ones((4, 4, 1), "f")), 1, kernel=kernel)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    _, made = network.run(network.start(), {"x": np.ones((2, 4))}, urgent=True)
    assert made.tolist() == [[4] * 4] * 2

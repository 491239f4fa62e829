import numpy as np
import pytest

from legato.inference.kernel import native


@pytest.fixture(autouse=True)
def poisoned_work_space(monkeypatch):
    """Anything that the kernel reads before it is written then shows in the result."""
    work_space = native._work_space

    def poisoned(size):
        space = work_space(size)
        space[:] = np.nan
        return space

    monkeypatch.setattr(native, "_work_space", poisoned)

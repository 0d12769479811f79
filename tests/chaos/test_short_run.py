import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.heavy
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("needs_sandbox")
def test_a_short_storm_loses_nothing(request):
    command = [
        sys.executable,
        "-m",
        "tests.chaos",
        "--short",
        "--database",
        request.config.getoption("database"),
    ]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as chaos:
        try:
            assert chaos.wait() == 0  # its table is in the captured output
        finally:
            chaos.terminate()  # and not a kill, which would leave its bot running

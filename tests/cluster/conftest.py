import json
import os
import subprocess
from pathlib import Path

import pytest

from bench import mpi

ROOT = Path(__file__).resolve().parents[2]


class Job:
    """Programs under mpirun, at work in a scratch folder."""

    def __init__(self, folder):
        self.plait = Path(os.environ.get("PLAIT", ROOT / "build/release/bin/plait")).resolve()
        self.folder = folder

    def start(self, ranks, *command, **variables):
        """With no ranks, there is no launcher."""
        launcher = mpi.launcher(ranks, shares_cores=True) if ranks else []
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = {**mpi.environment(), "MPIEXEC_TIMEOUT": "240", **variables}
        return subprocess.Popen(
            [*launcher, *map(str, command)], cwd=self.folder, env=environment, text=True, **streams
        )

    def run(self, ranks, *command, status=0, **variables):
        process = self.start(ranks, *command, **variables)
        out, err = process.communicate()
        assert process.returncode == status, err
        return out, err

    def unlike(self, first, second, **options):
        """Runs `plait` on two ranks, each with arguments of its own."""
        return self.run(1, self.plait, *first.split(), ":", "-n", 1, self.plait, *second.split(), **options)

    def json(self, ranks, *arguments, **options):
        return json.loads(self.run(ranks, self.plait, *arguments, "--json", **options)[0])

    def refusal(self, ranks, *arguments, status=2):
        """Its one message."""
        out, err = self.run(ranks, self.plait, *arguments, status=status)
        assert out == ""
        (message,) = [line for line in err.splitlines() if line.startswith("plait")]
        return message


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    if reason := mpi.absence(job.plait):
        pytest.skip(reason)
    return job

import os
from pathlib import Path

import pytest


@pytest.fixture
def data():
    folder = Path(os.environ.get("PLAIT_SHARED", Path(__file__).parents[3] / "shared")) / "data"
    if not (folder / "matrices").is_dir():
        pytest.skip(f"no published matrices in {folder}; set PLAIT_SHARED")
    return folder

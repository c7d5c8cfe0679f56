import os
from pathlib import Path

import pytest


@pytest.fixture
def shared():
    folder = Path(os.environ.get("PLAIT_SHARED", Path(__file__).parents[3] / "shared")).resolve()
    if not (folder / "data/graphs").is_dir():
        pytest.skip(f"no published factor graphs in {folder}; set PLAIT_SHARED")
    return folder

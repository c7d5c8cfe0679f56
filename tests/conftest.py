import pytest


@pytest.fixture(scope="session", autouse=True)
def _codelet_cache(tmp_path_factory):
    """Keeps the tests' codelets out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield

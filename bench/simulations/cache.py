"""Assembled systems, kept on disk until the code that makes them changes."""

import hashlib
import importlib
import importlib.metadata
from pathlib import Path

from bench import matrices

FOLDER = matrices.CACHE.parent / "simulations"
_SOURCES = ["circuits", "finite_elements", "meshes", "reference", "system"]


def _key() -> str:
    code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES)
    return hashlib.sha256(code + importlib.metadata.version("scikit-fem").encode()).hexdigest()[:12]


def file_of(name: str, scale: float) -> Path:
    """Of the system that the function of that name makes, with its cells along each side scaled."""
    stem = f"{name}@{scale:g}"
    file = FOLDER / f"{stem}-{_key()}.npz"
    if not file.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        for stale in FOLDER.glob(f"{stem}-*.npz"):
            stale.unlink()
        # Imported only now, so that the other suites do without scikit-fem.
        makers = importlib.import_module(
            f"{__package__}.{'circuits' if name == 'circuit' else 'finite_elements'}"
        )
        draft = file.with_suffix(".draft.npz")
        getattr(makers, name.replace("-", "_"))(scale).save(draft)
        draft.rename(file)
    return file

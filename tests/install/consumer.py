"""Uses an installed Plait."""

import sys
from importlib import metadata, resources
from pathlib import Path

import numpy as np

import plait

assert plait.__file__.startswith(sys.prefix)
assert plait.__version__ == metadata.version("plait")
assert all(resources.files(plait).joinpath(name).is_file() for name in ("py.typed", "_core/__init__.pyi"))

# The builder's copies of these may be missing from a user's machine.
mapped = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
carried = [file for file in mapped if Path(file).name.startswith(("libfmt", "libhwy", "libjpeg", "libpng"))]
assert carried
assert all(file.startswith(sys.prefix) for file in carried), carried

outputs = plait.load(sys.argv[1]).run({"image": np.zeros((3, 1, 8, 8), np.float32)})
np.testing.assert_allclose(outputs["probabilities"].sum(axis=1), [1, 1, 1], rtol=1e-5)
np.testing.assert_allclose(plait.sparse.solve([[0, 2], [4, 0]], [6, 4]).x, [1, 3])
print(f"the Python package of Plait {plait.__version__} works")

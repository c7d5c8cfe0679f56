"""Tells a C++ build where the library that comes with this package is."""

import argparse
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m plait", description=__doc__, epilog="For all else, use the command `plait`."
    )
    parser.add_argument(
        "--cmake-dir", action="store_true", required=True, help="print the value for plait_DIR"
    )
    parser.parse_args()
    print(Path(__file__).parent / "lib" / "cmake" / "plait")

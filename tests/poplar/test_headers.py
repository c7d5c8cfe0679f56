"""The headers of compat/poplar, as a C++11 compiler sees them."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "compat/poplar/include"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
COMPILER += [f"-I{INCLUDE}", f"-I{ROOT / 'include'}"]


def test_each_header_compiles_alone(tmp_path):
    # Nearly all of the time would go on the standard library, so that is parsed once.
    standard = tmp_path / "standard.hpp"
    standard.write_text("#include <poplar/detail/standard.hpp>\n")
    subprocess.run([*COMPILER, "-x", "c++-header", standard, "-o", f"{standard}.gch"], check=True)

    sources = []
    for number, header in enumerate(sorted(INCLUDE.rglob("*.hpp"))):
        sources.append(tmp_path / f"{number}.cpp")
        sources[-1].write_text(f"#include <{header.relative_to(INCLUDE)}>\n")
    assert len(sources) > 30
    subprocess.run([*COMPILER, "-fsyntax-only", "-include", standard, *sources], check=True)


def test_optional_is_implied_from_cpp17():
    source = "#include <poplar/Device.hpp>\nstd::optional<poplar::Device> device;\n"
    command = [*COMPILER, "-std=c++17", "-fsyntax-only", "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)

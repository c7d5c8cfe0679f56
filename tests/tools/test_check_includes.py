import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "check_includes.py"
HEADERS = {
    "include/plait/array.hpp": "",
    "include/plait/graph.hpp": '#include "plait/array.hpp"',
    "include/plait/nn.hpp": '#include "plait/graph.hpp"',
    "src/base/fail.hpp": "#include <fmt/format.h>",
    "src/formats/npy.hpp": '#include "base/fail.hpp"',
    "src/ops/conv.hpp": "",
    "src/backends/cpu/gemm.hpp": "",
    "src/graph/state.hpp": '#include "backends/cpu/gemm.hpp"',
}


@pytest.fixture
def complaint(tmp_path, write):
    def complaint(file, include):
        files = HEADERS | {file: f"#pragma once\n#include {include}\n"}
        write(tmp_path, files)
        done = subprocess.run([sys.executable, SCRIPT, *files], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == (1 if done.stderr else 0)
        return done.stderr

    return complaint


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("src/passes/fuse.cpp", '"base/fail.hpp"'),
        ("src/passes/fuse.cpp", '"plait/array.hpp"'),
        ("src/backends/gpu/pack.cpp", '"backends/cpu/gemm.hpp"'),
        ("src/backends/cpu/gemm.cpp", '"backends/cpu/gemm.cpp"'),
        ("src/nn/import.cpp", '"ops/conv.hpp"'),
        ("cli/run.cpp", "<plait/nn.hpp>"),
        ("cli/run.cpp", '"formats/npy.hpp"'),
        ("include/plait/ops.hpp", "<string_view>"),
        ("tests/base/array_test.cpp", '"backends/cpu/gemm.hpp"'),
    ],
)
def test_allows(complaint, file, include):
    assert complaint(file, include) == ""


@pytest.mark.parametrize(
    ("file", "include", "message"),
    [
        ("src/base/a.cpp", '"ops/conv.hpp"', "src/base/a.cpp:2: src/base may not include src/ops/conv.hpp"),
        ("src/base/a.cpp", '"../ops/conv.hpp"', "src/base may not include src/ops/conv.hpp"),
        ("src/base/a.cpp", "<ops/conv.hpp>", "src/base may not include src/ops/conv.hpp"),
        ("src/ir/a.cpp", '"plait/graph.hpp"', "src/ir may not include include/plait/graph.hpp"),
        ("src/backends/reference/a.cpp", '"backends/cpu/gemm.hpp"', "may not include src/backends/cpu"),
        ("src/nn/a.cpp", '"backends/cpu/gemm.hpp"', "src/nn may not include src/backends/cpu/gemm.hpp"),
        ("src/nn/a.cpp", '"graph/state.hpp"', "gemm.hpp, which src/graph/state.hpp brings in"),
        ("cli/a.cpp", '"graph/state.hpp"', "cli may not include src/graph/state.hpp"),
        ("examples/a.cpp", '"base/fail.hpp"', "examples may not include src/base/fail.hpp"),
        ("include/plait/error.hpp", '"plait/graph.hpp"', "src/base may not include include/plait/graph.hpp"),
        ("include/plait/ops.hpp", "<fmt/format.h>", "only public and standard headers, not fmt/format.h"),
        ("include/plait/ops.hpp", '"base/fail.hpp"', "only public and standard headers, not base/fail.hpp"),
        ("include/plait/new.hpp", "<vector>", "belongs to no room"),
        ("src/new/a.cpp", "<vector>", "belongs to no room"),
    ],
)
def test_refuses(complaint, file, include, message):
    assert message in complaint(file, include)

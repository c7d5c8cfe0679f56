"""plait codelets. What the file holds is tested in tests/codelets."""

import os
import signal

import pytest

SOURCE = """#include <plait/vertex.hpp>
#ifndef PLAIT_CHECKED
#error "not checked"
#endif
struct Fill : plait::Vertex {
  plait::Output<int> out;
  void compute() { *out = VALUE; }
};
"""


@pytest.fixture(autouse=True)
def source(plait):
    (plait.folder / "fill.cpp").write_text(SOURCE)


def test_the_options_and_flags_reach_the_compiler(plait):
    done = plait("codelets", "fill.cpp", "-o", "fill.codelets", "--checked", "--", "-D", "VALUE=1 + 2")
    assert (done.stdout, done.stderr) == ("", "")
    assert b"plait_classes" in (plait.folder / "fill.codelets").read_bytes()


def test_a_source_may_be_saved_as_on_windows(plait):
    text = "\ufeff" + SOURCE.replace("Fill", "Füll").replace("VALUE", "1 /* größe */").rstrip()
    (plait.folder / "Füll 数据.cpp").write_bytes(text.replace("\n", "\r\n").encode())
    plait("codelets", "Füll 数据.cpp", "-o", "out", "--checked")
    assert "5Füll".encode() in (plait.folder / "out").read_bytes()  # the class, as the compiler names it


def test_a_compile_error_points_at_the_line_and_leaves_no_file(plait):
    lines = plait.refusal("codelets", "fill.cpp", "-o", "out", "--checked").splitlines()
    assert any(line.startswith(f"{plait.folder}/fill.cpp:7:") and "VALUE" in line for line in lines)
    assert lines[-1] == "plait: error: the codelets do not compile"
    assert [file.name for file in plait.folder.iterdir()] == ["fill.cpp"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_folder_behind(plait, ending):
    compiler, scratch = plait.folder / "endless", plait.folder / "scratch"
    compiler.write_text(f"#!/bin/sh\nkill -{ending.value} $PPID\nexec sleep 100\n")
    compiler.chmod(0o700)
    scratch.mkdir()
    environment = {**os.environ, "PLAIT_CXX": str(compiler), "TMPDIR": str(scratch)}
    plait(
        "codelets",
        "fill.cpp",
        "-o",
        "out",
        status=-ending,
        env=environment,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    )
    assert not list(scratch.iterdir())


def test_a_missing_compiler_is_the_machines_fault(plait):
    done = plait("codelets", "fill.cpp", "-o", "out", status=1, env={**os.environ, "PLAIT_CXX": "./absent"})
    assert "install g++" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o out", "SOURCE is required"),
        ("fill.cpp -- -o out", "-o is required"),
        ("absent.cpp -o out", "absent.cpp: cannot read the file"),
        ("fill.cpp -o fill.cpp", "the output would replace this source"),
    ],
)
def test_bad_usage_is_named(plait, line, message):
    assert message in plait.refusal("codelets", *line.split())

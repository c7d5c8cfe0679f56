"""Runs every snippet in the README of the given clone, with the installed `plait` and `python` on PATH.

A comment `prints TEXT` in a snippet says that its output holds that text.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

os.chdir(sys.argv[1])
snippets = re.findall(r"^```(\w*)\n(.*?)^```$", Path("README.md").read_text(), re.MULTILINE | re.DOTALL)


def output_of(*command):
    return subprocess.check_output(command, text=True)


def run_shell(text):
    if text.startswith("./x"):  # CI itself runs these
        commands = {line.partition("#")[0].strip() for line in text.splitlines()}
        assert commands <= set(Path(".ci/run").read_text().splitlines())
        return ""
    return output_of("bash", "-euo", "pipefail", "-c", text)


def run_python(text):
    return output_of(sys.executable, "-W", "error", "-c", text)


def run_cpp(text):
    """As the main.cpp of the README's CMake project."""
    (lists,) = [text for language, text in snippets if language == "cmake"]
    project = Path("build/readme")
    project.mkdir(parents=True, exist_ok=True)
    (project / "main.cpp").write_text(text)
    (project / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(app CXX)\n{lists}"
    )
    package = output_of(sys.executable, "-m", "plait", "--cmake-dir").strip()
    output_of("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", f"-Dplait_DIR={package}")
    subprocess.run(["ninja", "--quiet", "-C", project / "build"], check=True)
    return output_of(project / "build/app")


RUNNERS = {"sh": run_shell, "python": run_python, "cpp": run_cpp, "cmake": lambda _: ""}
assert {language for language, _ in snippets} == set(RUNNERS)
for language, text in snippets:
    output = RUNNERS[language](text)
    for promise in re.findall(r"(?:#|//) prints (.*)", text):
        assert promise in output, f"{text}\nprints\n{output}"
print(f"all {len(snippets)} snippets work")

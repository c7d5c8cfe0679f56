"""What NVRTC and ptxas make of a kernel. A record on disk keeps that for as long as both stay the same."""

import ctypes
import hashlib
import json
import os
import re
from collections import Counter
from dataclasses import dataclass

ARCHITECTURES = ["sm_80", "sm_90"]
OPTIONS = ["--fmad=false", "-default-device", "-w", "--no-cache", "--ptxas-options=-v"]
FIGURES = {
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
    "stack_bytes": r"(\d+) bytes stack frame",
    "spilt_bytes": r"(\d+) bytes spill",
}


@dataclass
class Kernel:
    name: str
    macros: dict[str, int]
    reports: list[dict]  # for each architecture: the FIGURES, and as `ptx` how often each instruction occurs


class Compiler:
    def __init__(self, library, records):
        self.nvrtc, self.records = ctypes.CDLL(library), records
        self.identity = os.fsencode(library.resolve()) + repr([ARCHITECTURES, OPTIONS, FIGURES]).encode()
        records.mkdir(parents=True, exist_ok=True)

    def compile(self, source):
        record = self.records / hashlib.sha256(self.identity + source.encode()).hexdigest()
        if not record.exists():
            draft = record.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps([self._report(source, each) for each in ARCHITECTURES]))
            draft.replace(record)
        name = re.search(r"KERNEL void plait_(\w+)", source)[1]
        macros = {macro: int(value) for macro, value in re.findall(r"^#define (\w+) (\d+)$", source, re.M)}
        return Kernel(name, macros, json.loads(record.read_text()))

    def _report(self, source, architecture):
        program = ctypes.c_void_p()
        assert not self.nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), source.encode(), b"plait.cu", 0, None, None
        )
        options = [option.encode() for option in [*OPTIONS, f"--gpu-architecture={architecture}"]]
        status = self.nvrtc.nvrtcCompileProgram(
            program, len(options), (ctypes.c_char_p * len(options))(*options)
        )
        log = self._text(program, "ProgramLog")
        assert status == 0, log
        ptx = self._text(program, "PTX")
        self.nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        report = {
            name: max(map(int, re.findall(pattern, log)), default=0) for name, pattern in FIGURES.items()
        }
        assert report["registers"] > 0, log
        return report | {"ptx": Counter(re.findall(r"^\s*(?:@\S+ )?([a-z][\w.]*)\s.*;$", ptx, re.M))}

    def _text(self, program, product):
        size = ctypes.c_size_t()
        getattr(self.nvrtc, f"nvrtcGet{product}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(self.nvrtc, f"nvrtcGet{product}")(program, text)
        return text.value.decode()

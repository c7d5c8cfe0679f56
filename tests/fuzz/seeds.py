"""Sorts the small files in some folders into seeds for the fuzz targets."""

import hashlib
from pathlib import Path

import onnx

from bench import growing

NEXT_FILE = b"\n--next file--\n"
LARGEST = 8192
TARGETS = {
    "array": ".npy .pb .png .jpg .pgm .ppm .txt .mtx",
    "caffe": ".prototxt .caffemodel",
    "codelet": ".cpp",
    "factor_graph": ".uai .bif .fg .cnf .alist .qc",
    "matrix": ".mtx",
    "onnx": ".onnx",
    "poplar": ".poplar",
}
# What a target reads beside a file of this kind, if that is in the same folder.
COMPANIONS = {".prototxt": "*.caffemodel", ".onnx": "*.bin", ".uai": "*.evid", ".bif": "*.csv"}
GENERATED = {
    "caffe": [growing.caffe_chain, growing.caffe_fan],
    "factor_graph": [growing.uai, growing.libdai, growing.cnf, growing.nands, growing.alist, growing.bif],
    "matrix": [growing.coordinates, growing.gzipped_coordinates, growing.dense],
}


def with_inputs_built_in(case):
    """The target gives ones to every input, which would seldom do for a shape or an axis."""
    model = onnx.load(case / "model.onnx")
    for i, port in list(enumerate(model.graph.input))[1:]:
        file = case / "test_data_set_0" / f"input_{i}.pb"
        if port.type.HasField("tensor_type") and file.exists() and file.stat().st_size < 256:
            model.graph.initializer.append(onnx.load_tensor(file))
            model.graph.initializer[-1].name = port.name
    return model.SerializeToString()


def seeds_of(file):
    suffix = Path(file.name.removesuffix(".gz")).suffix
    is_case = (file.parent / "test_data_set_0").is_dir() and suffix == ".onnx"
    content = with_inputs_built_in(file.parent) if is_case else file.read_bytes()
    companions = sorted(file.parent.glob(COMPANIONS[suffix]))[:1] if suffix in COMPANIONS else []
    content = NEXT_FILE.join([content, *(companion.read_bytes() for companion in companions)])
    # Factor graphs are told by content, so tests save them with no extension.
    return [(target, content) for target, kinds in TARGETS.items() if (suffix or ".uai") in kinds.split()]


def gather(out, folders):
    for target in TARGETS:
        (out / target).mkdir(parents=True, exist_ok=True)
        for make in GENERATED.get(target, []):
            (out / target / make.__name__).write_bytes(make(20))
    for file in (file for folder in folders for file in folder.rglob("*")):
        if (
            file.is_file()
            and file.stat().st_size <= LARGEST
            and not file.parent.name.startswith("test_data_set")
        ):
            for target, content in seeds_of(file):
                if len(content) <= LARGEST:
                    (out / target / hashlib.sha1(content).hexdigest()).write_bytes(content)

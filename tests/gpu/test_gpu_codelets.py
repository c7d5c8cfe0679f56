"""Compute sets, which CUDA compiles and OpenCL leaves to the host. The CPU says what is right."""

import warnings

import numpy as np
import pytest
from gpu_support import ROOT, Sample, noise

import plait

pytestmark = pytest.mark.codelets

FORMS = """
#include <poplar/Vertex.hpp>
using namespace poplar;

namespace shop {
enum class Mode : short { add, subtract };

struct Base : Vertex {
  Input<half> first;
  char padding;
};

template <class T, int Scale>
struct Forms : Base {
  Input<Vector<T>> column;
  Vector<Input<long>> scalars;
  Input<VectorList<T>> rows;
  Vector<Output<Vector<double>>> parts;
  InOut<Vector<half>> halves;
  Output<bool> flag;
  Vector<short> weights;
  Mode mode;
  unsigned runs = BASE;

  void compute() {
    T sum = *first + runs++;
    for (T x : column) sum += Scale * x;
    for (const auto& x : scalars) sum += *x;
    for (unsigned i = 0; i < rows.size(); ++i)
      for (T x : rows[i]) sum += (mode == Mode::add ? x : -x) * weights[i];
    for (auto& part : parts) part[part.size() - 1] += sum;
    for (half& x : halves) x = x * half(1.1) + *first;
    *flag = runs % 2;
  }
};
}

struct Strided : MultiVertex {
  InOut<Vector<int>> values;
  bool compute(unsigned worker) {
    for (unsigned i = worker; i < values.size(); i += numWorkers()) {
      assert(values[i] != 7 && "unlucky");
      if (values[i] < 0) return false;
      values[i] = 10 * values[i] + worker;
    }
    return true;
  }
};
"""


def compile_for(gpu, sample, *outputs):
    """An Engine, and why its vertices run on the host."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engine = sample.engine(gpu, *outputs)
    excuse = "".join(str(warning.message) for warning in caught if "on the host" in str(warning.message))
    assert ("host " in engine.describe()) == bool(excuse)
    return engine, excuse


def assert_like_cpu(gpu, sample, *outputs, tolerance=0, excuse=""):
    engine, given = compile_for(gpu, sample, *outputs)
    excuse = excuse if gpu.startswith("cuda") else "only CUDA compiles codelets"
    assert excuse in given if excuse else not given
    for actual, expected in [(engine, sample.engine("cpu")), (engine.clone(), sample.engine("cpu"))]:
        for _ in range(3):
            got, want = actual.evaluate(sample.inputs), expected.evaluate(sample.inputs)
            for name in want:
                np.testing.assert_allclose(got[name], want[name], rtol=tolerance, err_msg=name)


def variable(sample, values):
    tensor = sample.graph.variable(values.dtype, values.shape)
    sample.copy(sample.input(values), tensor)
    return tensor


def test_every_form_of_field(gpu):
    sample, count = Sample(), 70
    sample.graph.add_codelet_source(FORMS, flags=["-D", "BASE=5", "-O2"])
    matrix, longs = sample.input(noise(9, count)), sample.graph.constant(noise(count, 3, dtype=np.int64))
    firsts, halves = (variable(sample, noise(count, width, dtype=np.float16)) for width in (1, 3))
    parts, flags = (
        variable(sample, noise(4, count, dtype=np.float64)),
        variable(sample, np.zeros(count, bool)),
    )
    integers = variable(sample, np.zeros((20, 14), np.int32))
    vertices = sample.graph.compute_set()
    for i in range(count):
        vertex = vertices.add(
            "shop::Forms<float, 3>", first=firsts[i, 0], column=matrix[:, i], halves=halves[i], flag=flags[i]
        )
        vertex.connect("scalars", [longs[i, 0], longs[0, 2]])
        vertex.connect("rows", [matrix[1, : i % 4], matrix[::-2, i]])
        vertex.connect("parts", [parts[:3, i], parts[3:, i]])
        vertex.set("weights", np.array([i, -2]))
        vertex.set("mode", i % 2)
        if i < 14:
            vertices.add("Strided", values=integers[:, i])
    sample.execute(vertices)
    sample.execute(vertices)
    assert_like_cpu(gpu, sample, parts, halves, flags, integers)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (-1, r"compute\(\) returned false"),
        (7, r'assert\(values\[i\] != 7 && "unlucky"\) failed at <string>:\d+'),
    ],
)
def test_a_failing_vertex_stops_the_run(gpu, value, reason):
    sample = Sample()
    sample.graph.add_codelet_source(FORMS, flags=["-D", "BASE=5", "-O2"])
    good = np.zeros((30, 8), np.int32)
    values, vertices = variable(sample, good), sample.graph.compute_set("rows")
    for i in range(30):
        vertices.add("Strided", values=values[i])
    sample.execute(vertices)
    engine, _ = compile_for(gpu, sample, values)
    bad = good.copy()
    bad[23, 4] = value
    with pytest.raises(plait.InputError, match=rf'compute set "rows": vertex 23 \(Strided\): {reason}'):
        engine.evaluate({"0": bad})
    np.testing.assert_array_equal(engine.evaluate({"0": good})["y0"], good + np.arange(8) % 6)


def test_the_examples(gpu):
    sample = Sample()
    for folder in ("examples/heat", "examples/matrix_vector", "bench/graph"):
        sample.graph.add_codelets(ROOT / folder / "codelets.cpp")
    before, after = variable(sample, noise(40)), variable(sample, noise(24))
    outputs, vertices = variable(sample, noise(42)), sample.graph.compute_set()
    vertices.add("Diffuse", before=before, after=after).set("width", 8)
    vertices.add("Dot", row=before, vector=before[::-1], product=outputs[0])
    vertices.add("Increment", counter=outputs[1])
    vertices.add("Double", **{"in": before, "out": outputs[2:]})
    body = plait.Program()
    body.execute(vertices)
    sample.repeat(4, body)
    assert_like_cpu(gpu, sample, after, outputs)


def one_vertex(before, body, members="", **options):
    sample = Sample()
    sample.graph.add_codelet_source(
        f"{before}\nstruct One : plait::Vertex {{ plait::InOut<plait::Vector<double>> y; {members}\n"
        f"void compute() {{ {body} }} }};",
        **options,
    )
    y, vertices = variable(sample, 1 + noise(24, dtype=np.float64) ** 2), sample.graph.compute_set()
    vertices.add("One", y=y)
    sample.execute(vertices)
    return sample, y


@pytest.mark.parametrize("math", ["cmath", "math.h"])
def test_the_standard_library(gpu, math):
    headers = f"algorithm array cfloat climits cstdint cstring limits numeric type_traits utility {math}"
    preamble = """
        template <class T> T max(T, T) { return 5; }
        template <class... T> double limits() {
          return (0 + ... + (std::log(double(std::numeric_limits<T>::max())) +
                             std::numeric_limits<T>::digits +
                             std::cbrt(double(std::numeric_limits<T>::min())) + std::is_unsigned_v<T>));
        }"""
    body = """
        const float x = y[0];
        std::array<int, 4> few = {3, 9, -2, 9};
        std::swap(few[0], few[2]);
        const double values[] = {
          std::exp(x), std::sqrt(2), std::pow(x, 2), std::fmax(x, 1.5), std::abs(-x), double(std::abs(-3L)),
          std::fma(x, x, x), std::tanh(plait::half(x)), double(sizeof(sqrt(x)) + 10 * sizeof(std::pow(x, 2))),
          max(1.0, 2.0), std::clamp(y[1], 1.2, 1.4), std::accumulate(y.begin(), y.end(), 0.0),
          std::inner_product(y.begin(), y.begin() + 4, few.begin(), 0.0),
          double(std::max_element(few.begin(), few.end()) - std::min_element(few.begin(), few.end())),
          double(std::isinf(INFINITY) + 2 * std::isnan(NAN) + 4 * std::isfinite(HUGE_VAL)),
          DBL_MAX, M_PI * INT_MIN,
          limits<bool, char, std::uint8_t, std::int16_t, unsigned, std::uint64_t, float, double>(),
          limits<std::int64_t>(), std::numeric_limits<float>::epsilon(), std::numeric_limits<double>::min(),
          std::numeric_limits<float>::lowest(), -std::numeric_limits<double>::infinity()};
        std::fill(y.begin(), y.end(), 0);
        std::copy(values, values + sizeof values / sizeof(double), y.begin());"""
    includes = "".join(f"#include <{name}>\n" for name in headers.split())
    assert_like_cpu(gpu, *one_vertex(includes + preamble, body), tolerance=1e-6)


@pytest.mark.parametrize(
    ("excuse", "before", "body", "members", "options"),
    [
        (
            '<string>(3): error: namespace "std" has no',
            "#include <vector>",
            "y[0] = std::vector(3, 2)[1];",
            "",
            {},
        ),
        ("exception", "", "if (y[0] < 0) throw 1;", "", {}),
        ("the variable One::compute", "", "static int n; y[1] = n++ >= 0;", "", {}),
        ("the variable scale", "double scale = 2;", "y[0] *= scale;", "", {}),
        ("a pointer to the host", "", "y[0] = name[1];", 'const char* name = "abc";', {}),
        ("long double", "", "long double x = y[0]; y[0] = (x + 1e17) - 1e17;", "", {}),
        ("-funsigned-char", "", "y[0] = char(200);", "", {"flags": ["-funsigned-char"]}),
        (
            "lays this class out",
            "",
            "y[0] = sizeof wide;",
            "wchar_t wide; [[gnu::vector_size(32)]] int v;",
            {},
        ),
        ("checked mode", "", "y[0] = 2;", "", {"checked": True}),
        (
            "",
            "const double kTable[] = {1, 2, 3};",
            "y[0] = kTable[y.size() % 3];",
            "",
            {"flags": ["-std=c++17"]},
        ),
    ],
)
def test_what_would_differ_runs_on_the_host(gpu, excuse, before, body, members, options):
    assert_like_cpu(gpu, *one_vertex(before, body, members, **options), excuse=excuse)


def test_a_codelet_with_a_large_local_array_runs_on_the_host(gpu, monkeypatch):
    monkeypatch.setenv("STAND_IN_LOCAL_BYTES", "200000")
    body = """
        double cells[25000];
        for (int i = 0; i < 25000; ++i) cells[i] = y[i % 24] + i;
        for (double& x : y) x = cells[int(1000 * x) % 25000];"""
    assert_like_cpu(gpu, *one_vertex("", body), excuse="the local variables of the codelet would take")


def test_a_codelet_that_is_refused_twice_runs_on_the_host(gpu):
    sample, y = one_vertex("#include <vector>", "y[0] += std::vector<double>(3, y[1])[2];")
    (again := sample.graph.compute_set()).add("One", y=y)
    sample.execute(again)
    assert_like_cpu(gpu, sample, y, excuse="2 x compute set")


def test_codelets_compiled_ahead_of_time_run_on_the_host(gpu, tmp_path):
    plait.compile_codelets([ROOT / "bench/graph/codelets.cpp"], tmp_path / "a.codelets")
    sample = Sample()
    sample.graph.add_codelets(tmp_path / "a.codelets")
    counter, vertices = variable(sample, noise(1)), sample.graph.compute_set()
    vertices.add("Increment", counter=counter[0])
    sample.execute(vertices)
    assert_like_cpu(gpu, sample, counter, excuse="Increment: it was compiled ahead of time")

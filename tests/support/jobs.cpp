#include "support/jobs.hpp"

#include <cmath>

#include "base/element.hpp"
#include "base/float_mode.hpp"
#include "formats/samples.hpp"
#include "plait/bp.hpp"
#include "plait/nn.hpp"
#include "plait/sparse.hpp"
#include "support/codelets.hpp"

namespace plait::test {
namespace {

std::filesystem::path in_repository(const std::string& path) { return sample("../../../" + path); }

const TempDir& job_folder() {
  static const TempDir folder;
  return folder;
}

Array waves(DType dtype, const Shape& shape) {
  const FloatMode mode(false);
  std::vector<double> values(Array::zeros(dtype, shape).size());
  double phase = 0;
  for (double& value : values) value = std::sin(++phase) / 3;
  return to_array(dtype, shape, values);
}

Loaded network_job(const nn::Model& model, const NamedArrays& inputs) {
  return [=] { return to_vector<double>(model.run(inputs).begin()->second); };
}

Loaded load_convolutional(const Options& options) {
  return network_job(nn::Model(in_repository("examples/digits/digits.onnx"), options),
                     {{"image", waves(DType::float32, {1, 1, 8, 8})}});
}

Loaded load_several_plans(const Options& options) {
  return network_job(nn::Model(in_repository("tests/nn/data/decoder.onnx"), options),
                     {{"x", waves(DType::float32, {32, 32})}, {"turns", Array::from<std::int64_t>({}, {2})}});
}

Loaded load_caffe(const Options& options) {
  static const std::filesystem::path file = job_folder().write("net.prototxt", R"(
    input: "x" input_shape { dim: 1 dim: 2 dim: 4 dim: 4 }
    layer { name: "p" type: "Power" bottom: "x" top: "p" power_param { scale: 0.1 shift: 0.7 } }
    layer { name: "y" type: "Pooling" bottom: "p" top: "y" pooling_param { pool: AVE kernel_size: 3 } })");
  return network_job(nn::Model(file, options), {{"x", waves(DType::float32, {1, 2, 4, 4})}});
}

auto solver_job(sparse::Method method, sparse::Precond precond) {
  return [=](const Options& options) -> Loaded {
    static const std::filesystem::path file =
        job_folder().write("a.mtx",
                           "%%MatrixMarket matrix coordinate real symmetric\n4 4 8\n"
                           "1 1 4.1\n2 2 4.2\n3 3 4.3\n4 4 0.1\n4 4 4.3\n2 1 -1.1\n3 2 -1.3\n4 1 1e-310\n");
    const sparse::Matrix matrix(file, DType::float64, options);
    const sparse::Solver solver(matrix, {.method = method, .precond = precond});
    return [=] {
      const Array b = Array::zeros(DType::float64, {4});
      matrix.Tvmult(b, waves(DType::float64, {4}));
      const sparse::Solution solution = solver.solve(b);
      std::vector<double> numbers = to_vector<double>(solution.x);
      numbers.insert(numbers.end(), {solution.residual, matrix.l1_norm(), matrix.frobenius_norm()});
      return numbers;
    };
  };
}

auto inference_job(bp::Method method) {
  return [=](const Options& options) -> Loaded {
    bp::FactorGraph factors(in_repository("examples/sprinkler/sprinkler.bif"));
    factors.add_tables(Array::from<int>({2}, {0, 3}), Array::from<double>({2, 2}, {0, 0.3, 0.7, 1e-310}));
    const bp::Solver solver(factors, {.method = method}, options);
    const bp::Query query{.evidence = {{2, 1}}, .unaries = waves(DType::float64, {4, 2})};
    return [=] { return to_vector<double>(solver.run(query).marginals.value_or(Array())); };
  };
}

Loaded load_program(const Options& options) {
  Graph graph;
  add_test_codelets(graph);
  const Tensor x = graph.variable(DType::float32, {3, 3});
  const ComputeSet dots = graph.compute_set();
  dots.add("Dot", {{"a", x[0]}, {"b", x.transpose()[1]}, {"out", x[2][2]}});
  Program body;
  execute(body, dots);
  copy(body, add(body, matmul(body, x, x.flip(0)), 0.1), x);
  Program program;
  copy(program, graph.constant(waves(DType::float32, {9})), x);
  repeat(program, 2, body);
  send(program, x, "x");
  const auto engine = std::make_shared<Engine>(graph, program, options);
  return [engine] {
    std::vector<double> numbers;
    Engine own = engine->clone();
    own.connect("x", [&](const Array& sent) { numbers = to_vector<double>(sent); });
    own.run();
    return numbers;
  };
}

}  // namespace

const std::vector<Job>& jobs() {
  static const std::vector<Job> all = {
      {"Convolutional", load_convolutional},
      {"SeveralPlans", load_several_plans},
      {"Caffe", load_caffe},
      {"Iterative", solver_job(sparse::Method::cg, sparse::Precond::ic0)},
      {"Direct", solver_job(sparse::Method::direct, sparse::Precond::automatic)},
      {"Propagation", inference_job(bp::Method::bp)},
      {"Exact", inference_job(bp::Method::exact)},
      {"Program", load_program},
  };
  return all;
}

}  // namespace plait::test

#pragma once

#include <cstdlib>

#include "plait/plait.hpp"
#include "support/temp_dir.hpp"

namespace plait::test {

/// Adds the vertex classes that the tests of graphs share. They are compiled once, outside the user's cache.
inline void add_test_codelets(Graph& graph) {
  static const TempDir folder;
  static const std::filesystem::path compiled = [] {
    const std::filesystem::path source = folder.write("vertices.cpp", R"(
#include <plait/vertex.hpp>
using namespace plait;

struct Dot : Vertex {
  Input<Vector<float>> a, b;
  Output<float> out;
  void compute() {
    float sum = 0;
    for (unsigned i = 0; i < a.size(); ++i) sum += a[i] * b[i];
    *out = sum;
  }
};

// Each output adds the one before, if the two fields are one tensor.
struct AddPrevious : Vertex {
  Input<Vector<float>> in;
  Output<Vector<float>> out;
  void compute() {
    for (unsigned i = 1; i < out.size(); ++i) out[i] += in[i - 1];
  }
};

struct Counter : Vertex {
  int count = 100;
  Vector<int> steps;
  Output<int> out;
  bool compute() {
    for (int step : steps) count += step;
    *out = count;
    return count != 13;
  }
};

struct RowSums : Vertex {
  Vector<Input<Vector<float>>> rows;
  Vector<Output<float>> sums;
  void compute() {
    for (unsigned i = 0; i < rows.size(); ++i) {
      *sums[i] = 0;
      for (float x : rows[i]) *sums[i] += x;
    }
  }
};

struct AddWorker : MultiVertex {
  InOut<Vector<float>> x;
  void compute(unsigned worker) {
    for (unsigned i = worker; i < x.size(); i += numWorkers()) x[i] += worker;
  }
};
)");
    setenv("PLAIT_CACHE_DIR", (folder.path() / "cache").c_str(), 0);
    compile_codelets({source}, folder.path() / "vertices.gp");
    return folder.path() / "vertices.gp";
  }();
  graph.add_codelets(compiled);
}

}  // namespace plait::test

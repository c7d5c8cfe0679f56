// Adds the blocks of a mesh of cubes into a matrix whose pattern is known. For Plait's entries, its blocks
// and Eigen's coeffRef, it prints the best seconds and the norm of the result.
#include <Eigen/SparseCore>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <plait/sparse.hpp>
#include <string>

namespace {

using Element = std::vector<std::int64_t>;

std::vector<Element> cubes(std::int64_t side, std::int64_t per_node) {
  std::vector<Element> elements;
  for (std::int64_t cube = 0; cube < side * side * side; ++cube) {
    Element& element = elements.emplace_back();
    for (std::int64_t corner = 0; corner < 8; ++corner) {
      const std::int64_t x = cube % side + corner % 2;
      const std::int64_t y = cube / side % side + corner / 2 % 2;
      const std::int64_t z = cube / side / side + corner / 4;
      for (std::int64_t i = 0; i < per_node; ++i)
        element.push_back(((z * (side + 1) + y) * (side + 1) + x) * per_node + i);
    }
  }
  return elements;
}

template <class Add>
void add_entries(const std::vector<Element>& elements, const std::vector<double>& block, const Add& add) {
  for (const Element& element : elements) {
    for (auto value = block.begin(); const std::int64_t row : element) {
      for (const std::int64_t column : element) add(row, column, *value++);
    }
  }
}

}  // namespace

/// The arguments are the cubes along a side, and the unknowns at a node.
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::vector<Element> elements = cubes(std::stoi(argv[1]), std::stoi(argv[2]));
  const std::int64_t size = elements.back().back() + 1;
  std::vector<double> block(elements[0].size() * elements[0].size());
  for (double value = 1; double& each : block) each = value++;

  plait::sparse::SparsityPattern pattern(size, size);
  for (const Element& element : elements) pattern.add(element);
  plait::sparse::Matrix by_entries(pattern);
  plait::sparse::Matrix by_blocks(pattern);
  std::vector<Eigen::Triplet<double>> zeros;
  add_entries(elements, block,
              [&](int row, int column, double /*value*/) { zeros.emplace_back(row, column, 0); });
  Eigen::SparseMatrix<double, Eigen::RowMajor> eigen(size, size);
  eigen.setFromTriplets(zeros.begin(), zeros.end());

  const std::array<std::function<void()>, 3> contenders = {
      [&] {
        add_entries(elements, block,
                    [&](auto row, auto column, double value) { by_entries.add(row, column, value); });
      },
      [&] {
        for (const Element& element : elements) by_blocks.add(element, block);
      },
      [&] {
        add_entries(elements, block,
                    [&](auto row, auto column, double value) { eigen.coeffRef(row, column) += value; });
      }};
  std::array best = {HUGE_VAL, HUGE_VAL, HUGE_VAL};
  for (int round = 0; round < 7; ++round) {
    for (std::size_t i = 0; i < best.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      contenders[i]();
      best[i] =
          std::min(best[i], std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  }
  const std::array norms = {by_entries.frobenius_norm(), by_blocks.frobenius_norm(), eigen.norm()};
  for (std::size_t i = 0; i < best.size(); ++i) std::printf("%.17g %.17g\n", best[i], norms[i]);
}

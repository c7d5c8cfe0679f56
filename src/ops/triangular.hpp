// Solves with the factors of a sparse matrix, complete or not.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/reference.hpp"

namespace plait::ops {

/// Where the entries of a matrix U lie that has ones on its diagonal, and is upper triangular if its unknowns
/// are taken in the order of the supernodes. So Ux = b is solved from the last supernode to the first, and
/// U'x = b from the first to the last.
struct TriangularPattern {
  /// Rows that have entries in the same columns. It has `length` indices, of which the first `width` are its
  /// own unknowns. Each row has a value for each index after its own, and the rows lie end to end.
  struct Supernode {
    std::int64_t values;  ///< Where those begin.
    std::int32_t width;
    std::int32_t length;

    /// Where the values of a row begin, counted from `values`.
    std::int64_t row_start(std::int64_t row) const { return row * (2 * std::int64_t{length} - row - 1) / 2; }
  };

  /// Where the supernodes, indices and imports of one thread's work begin.
  struct Task {
    std::int64_t supernode = 0;
    std::int64_t index = 0;
    std::int64_t import = 0;
  };

  std::int64_t level_count() const { return std::ssize(levels) - 1; }
  /// The elements that a solve works on: the unknowns, and then the imports.
  std::int64_t workspace_size() const { return unknowns + std::ssize(imports); }
  std::int32_t unknown_at(std::int64_t at) const {
    return indices[at] < unknowns ? indices[at] : imports[indices[at] - unknowns];
  }

  void end_task() { tasks.push_back({std::ssize(supernodes), std::ssize(indices), std::ssize(imports)}); }
  void end_level() { levels.push_back(std::ssize(tasks) - 1); }

  /// Calls `visit(row, column, position of the value)` for each entry off the diagonal. The rows come in the
  /// order of a solve with U, or with U' if `is_transposed`.
  template <class Visit>
  void for_each_entry(bool is_transposed, const Visit& visit) const {
    const auto nth = [&](std::int64_t i, std::int64_t count) { return is_transposed ? i : count - 1 - i; };
    std::int64_t passed = 0;
    for (std::int64_t s = 0; s < std::ssize(supernodes); ++s) {
      const Supernode& node = supernodes[nth(s, std::ssize(supernodes))];
      const std::int64_t first = is_transposed ? passed : std::ssize(indices) - passed - node.length;
      passed += node.length;
      for (std::int64_t r = 0; r < node.width; ++r) {
        const std::int64_t i = nth(r, node.width);
        for (std::int64_t j = node.length - 1; j > i; --j)
          visit(unknown_at(first + i), unknown_at(first + j), node.values + node.row_start(i) + j - i - 1);
      }
    }
  }

  std::int64_t unknowns = 0;
  std::int64_t value_count = 0;
  std::vector<Supernode> supernodes{};
  std::vector<std::int32_t> indices{};
  std::vector<Task> tasks{{}};  ///< An extra one marks the end.
  /// Where the tasks of each level begin, and those of the last end. No task needs another of its level.
  std::vector<std::int64_t> levels{0};
  /// A solve with U' adds to the unknowns of later supernodes, so tasks of one level may share none. Each
  /// works on its own copy of those instead, whose index is `unknowns` plus its position in this list.
  std::vector<std::int32_t> imports{};
};

/// Solves Ux = b, or U'x = b. The operands are U's values and b.
class TriangularSolve final : public ir::Op {
 public:
  TriangularSolve(std::shared_ptr<const TriangularPattern> pattern, bool is_transposed)
      : is_transposed_(is_transposed) {
    tables_.pattern = std::move(pattern);
  }

  const std::shared_ptr<const TriangularPattern>& pattern() const { return tables_.pattern; }
  bool is_transposed() const { return is_transposed_; }

  std::string name() const override { return "triangular solve"; }
  Fields fields() const override { return {{"transposed", is_transposed_}, {"pattern", tables_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types /*operands*/) const override { return 2 * static_cast<double>(pattern()->value_count); }
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 1; }
  void evaluate(Views operands, Views results) const override;

 private:
  struct Tables final : ir::Structure {
    Fields fields() const override;

    std::shared_ptr<const TriangularPattern> pattern;
  };

  Tables tables_;
  bool is_transposed_;
};

}  // namespace plait::ops

// What lies behind the Matrix handle.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "base/mutex.hpp"
#include "graph/plan_cache.hpp"
#include "plait/sparse.hpp"
#include "sparse/matrix/import.hpp"
#include "sparse/matrix/operand.hpp"
#include "sparse/matrix/share.hpp"
#include "sparse/matrix/slot_index.hpp"

namespace plait::sparse {

struct ApproximateInverse;

/// What all matrices with one pattern share, whatever their values.
class Structure {
 public:
  enum class Work : std::uint8_t { product, added_product, residual, scalar_product, copy };
  /// Also whether the matrix is transposed, and the shape of the vector.
  using Key = std::tuple<Work, bool, Shape>;

  explicit Structure(Options options)
      : options_(std::move(options)), plans_({.max_memory = options_.max_memory}) {}

  const Options& options() const { return options_; }
  graph::PlanCache& plans() { return plans_; }

  std::shared_ptr<const ops::SlicedPattern> transposed_pattern(const HostMatrix& transposed);
  /// It is made when it is first needed.
  const SlotIndex& slot_index(const ops::SlicedPattern& pattern) {
    return has_index_.load(std::memory_order_acquire) ? *index_ : make_slot_index(pattern);
  }

  /// Room for a result that overlaps an operand. It is kept from call to call, and so stays on the device.
  Array take_spare(DType dtype, const Shape& shape);
  void keep_spare(Array spare);

 private:
  const SlotIndex& make_slot_index(const ops::SlicedPattern& pattern);

  Options options_;
  graph::PlanCache plans_;
  Mutex mutex_;
  std::shared_ptr<const ops::SlicedPattern> transposed_;
  std::optional<SlotIndex> index_;
  std::atomic<bool> has_index_ = false;
  std::array<Array, 2> spares_;  // the latest first; a product and its transpose may have two shapes
};

/// It would otherwise be exported with Matrix.
class [[gnu::visibility("hidden")]] Matrix::Impl : public Imported {
 public:
  Impl(Imported imported, std::shared_ptr<Structure> shared)
      : Imported(std::move(imported)), structure(std::move(shared)) {}

  /// Real numbers in each of the matrix's own.
  std::int64_t parts() const { return is_complex ? 2 : 1; }

  /// The real equivalent, or its transpose, which is thus conjugated. Each is made when it is first needed.
  DeviceMatrix operand(bool transposed = false);
  /// Whether nothing else refers to the slots, or was made from them.
  bool owns_slots() const { return packed.slots.owner().use_count() == 1 && !operands_[0] && !operands_[1]; }
  const SlotIndex& slot_index() const { return structure->slot_index(*packed.pattern); }

  std::shared_ptr<Structure> structure;
  /// If these are one rank's own columns, for a Solver, whose calls are then collective.
  std::shared_ptr<const Share> share;
  // Scratch for changing entries.
  std::int64_t last_found = 0;
  std::vector<std::int64_t> found_slots;

 private:
  Mutex mutex_;
  std::array<std::optional<DeviceMatrix>, 2> operands_;
};

/// The way into the handles, which are opaque to users.
struct Access {
  using Impl = Matrix::Impl;

  static Matrix::Impl& impl(const Matrix& matrix) { return *matrix.impl_; }
  static bool is_sole_owner(const Matrix& matrix) {
    return matrix.impl_.use_count() == 1 && matrix.impl_->owns_slots();
  }
  /// The matrix's state, once nothing else shares it.
  static Matrix::Impl& edit(Matrix& matrix) {
    if (!is_sole_owner(matrix)) matrix.detach();
    return *matrix.impl_;
  }
  /// `values` are in CSR order, and have been checked.
  static Matrix with_values(Matrix matrix, const Array& values);
  /// The result shares the matrix's Structure.
  static Matrix with_slots(Matrix matrix, const Array& slots, std::shared_ptr<const Share> share = nullptr);
  static const ApproximateInverse& inverse(const Preconditioner& preconditioner);
  static Preconditioner transposed(const Preconditioner& preconditioner);
  static Matrix with_share(Imported own, std::shared_ptr<const Share> share, const Options& options);
  static const Array& elements(const VectorRef& vector) { return vector.elements_; }
  static Imported import(const SparsityPattern& pattern, DType dtype, const Options& options);
};

inline const Packed& packed_of(const Matrix& matrix) { return Access::impl(matrix).packed; }

inline const Options& options_of(const Matrix& matrix) { return Access::impl(matrix).structure->options(); }

/// The threads for a pass over it.
inline Workers workers_of(const Matrix& matrix) {
  return workers_for_pass(packed_of(matrix).pattern->entries, options_of(matrix).threads);
}

inline const Share* share_of(const Matrix& matrix) { return Access::impl(matrix).share.get(); }

void check_position(std::int64_t row, std::int64_t column, std::int64_t rows, std::int64_t cols);
void check_finite_entries(const Matrix& matrix);
/// Refuses one that is not for a system of that size and type.
void check_preconditioner(const Preconditioner& preconditioner, DType dtype, std::int64_t rows,
                          bool is_complex);

/// Refuses vectors with an element that is not finite. They begin at `first_row`, for the message.
void check_finite(std::string_view what, const Array& vectors, std::int64_t first_row = 0);

/// Refuses what is not a vector or a block of `length` rows for `matrix`, and returns its width. `what` names
/// it.
std::int64_t check_vectors(const Matrix& matrix, std::string_view what, DType dtype, const Shape& shape,
                           std::int64_t length);

/// Refuses what is not one value for each entry of `matrix`, or might not be in CSR order.
void check_values(const Matrix& matrix, DType dtype, const Shape& shape);

/// `placed` is the matrix's real equivalent, or the transpose of that; `x` is checked, and has the caller's
/// shape.
Tensor multiply_as(const Matrix& matrix, bool transposed, Program& program, const GraphMatrix& placed,
                   const Tensor& x);

}  // namespace plait::sparse

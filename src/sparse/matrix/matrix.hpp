// What lies behind the Matrix handle.
#pragma once

#include <array>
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

namespace plait::sparse {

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

  /// Room for a result that overlaps an operand. It is kept from call to call, and so stays on the device.
  Array take_spare(DType dtype, const Shape& shape);
  void keep_spare(Array spare);

 private:
  Options options_;
  graph::PlanCache plans_;
  Mutex mutex_;
  std::shared_ptr<const ops::SlicedPattern> transposed_;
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
  void forget_operands() { operands_ = {}; }

  std::shared_ptr<Structure> structure;
  /// If these are one rank's own columns, for a Solver, whose calls are then collective.
  std::shared_ptr<const Share> share;

 private:
  Mutex mutex_;
  std::array<std::optional<DeviceMatrix>, 2> operands_;
};

/// The way into the handles, which are opaque to users.
struct Access {
  static Matrix::Impl& impl(const Matrix& matrix) { return *matrix.impl_; }
  /// `values` are in CSR order, and have been checked.
  static Matrix with_values(Matrix matrix, const Array& values);
  static Matrix with_share(Imported own, std::shared_ptr<const Share> share, const Options& options);
  static const Array& elements(const VectorRef& vector) { return vector.elements_; }
  static Imported import(const SparsityPattern& pattern, DType dtype, std::size_t max_memory);
};

inline const Packed& packed_of(const Matrix& matrix) { return Access::impl(matrix).packed; }

inline const Share* share_of(const Matrix& matrix) { return Access::impl(matrix).share.get(); }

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

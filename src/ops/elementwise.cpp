#include "ops/elementwise.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/sparse.hpp"

namespace plait::ops {
namespace {

constexpr std::array<int, 3> kInOrder = {0, 1, 2};

template <class Renumber>
void append_renumbered(std::vector<Elementwise::Node>& nodes, const Elementwise& source, Renumber renumber) {
  for (Elementwise::Node node : source.nodes()) {
    for (int i = 0; i < arity(node.function); ++i) node.arguments[i] = renumber(node.arguments[i]);
    nodes.push_back(node);
  }
}

/// The values of a run of elements along one axis. Constant folding brings whole weight tensors here, which
/// would be slow one element at a time.
class Run {
 public:
  static constexpr std::int64_t kLength = 32;

  Run(const Elementwise& op, Views operands) : op_(&op) {
    for (int value = 0; value < op.value_count(); ++value) {
      dtypes_[value] = value >= op.argument_count()
                           ? op.nodes()[value - op.argument_count()].dtype
                           : operands[value < op.first_loaded() ? 0 : op.operand_of(value)].dtype;
    }
  }

  std::byte* operator[](int value) { return values_[value].data(); }

  void compute(std::int64_t count) {
    for (int value = op_->argument_count(); const Elementwise::Node& node : op_->nodes()) {
      const auto [a, b, c] = node.arguments;
      const std::array<const void*, 3> arguments = {(*this)[a], (*this)[b], (*this)[c]};
      element_loop(node.function, dtypes_[node.used_arguments().back()], node.dtype)((*this)[value++],
                                                                                     arguments.data(), count);
    }
  }

 private:
  const Elementwise* op_;
  std::array<DType, Elementwise::kMaxValues> dtypes_{};
  std::array<std::array<std::byte, kLength * sizeof(double)>, Elementwise::kMaxValues> values_;
};

/// One line's reduction. Floats are totalled in double.
class Total {
 public:
  Total() = default;
  Total(Reduce::Kind kind, DType dtype)
      : kind_(kind), dtype_(dtype), wide_(is_float(dtype) ? DType::float64 : dtype) {
    // Conversion saturates, which makes these the extremes of any type but bool.
    const std::array<double, 4> neutrals = {0, 1, HUGE_VAL, dtype == DType::boolean ? 0 : -HUGE_VAL};
    visit_dtype(wide_, [&]<class T>() {
      store(&total_, 0, convert<T>(neutrals.at(static_cast<std::size_t>(kind))));
    });
  }

  void add(const std::byte* terms, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      double term = 0;
      element_loop(Function::cast, dtype_, wide_)(
          &term, std::array<const void*, 1>{terms + i * size_of(dtype_)}.data(), 1);
      element_loop(combiner_of(kind_, wide_), wide_, wide_)(
          &total_, std::array<const void*, 2>{&total_, &term}.data(), 1);
    }
  }

  void write(std::byte* into) const {
    element_loop(Function::cast, wide_, dtype_)(into, std::array<const void*, 1>{&total_}.data(), 1);
  }

 private:
  Reduce::Kind kind_{};
  DType dtype_{};
  DType wide_{};
  double total_ = 0;  // room for any type
};

}  // namespace

Elementwise::Elementwise(int argument_count, std::vector<Node> nodes, std::vector<Result> results, int axis,
                         std::shared_ptr<const SparseProduct> product)
    : argument_count_(argument_count),
      nodes_(std::move(nodes)),
      results_(std::move(results)),
      axis_(axis),
      product_(std::move(product)) {}

Elementwise::Elementwise(int argument_count, const std::vector<Node>& nodes)
    : Elementwise(argument_count, nodes, {{argument_count + static_cast<int>(nodes.size()) - 1}}) {}

Elementwise::Elementwise(Function function, DType dtype)
    : Elementwise(arity(function), {{function, dtype, kInOrder}}) {}

Elementwise Elementwise::reductions(std::span<const Reduce::Kind> kinds, int axis) {
  std::vector<Result> results;
  for (int value = 0; const Reduce::Kind kind : kinds) results.push_back({value++, kind});
  return {static_cast<int>(kinds.size()), {}, std::move(results), axis};
}

std::optional<int> Elementwise::axis() const {
  const bool reduces =
      std::ranges::any_of(results_, [](const Result& each) { return each.reduction.has_value(); });
  return reduces ? std::optional(axis_) : std::nullopt;
}

std::size_t Elementwise::operand_of(int value) const {
  return product_ != nullptr ? value - 1 + SparseProduct::kOperands : value;
}

bool Elementwise::is_map() const {
  return product_ == nullptr && !nodes_.empty() && results_.size() == 1 && !results_[0].reduction &&
         results_[0].value == value_count() - 1;
}

std::optional<Function> Elementwise::sole_function() const {
  if (!is_map() || nodes_.size() != 1 || nodes_[0].arguments != kInOrder ||
      arity(nodes_[0].function) != argument_count_)
    return std::nullopt;
  return nodes_[0].function;
}

Elementwise Elementwise::substitute(int slot, const Elementwise& inner) const {
  const int operands = argument_count_ - 1 + inner.argument_count_;
  const int inner_nodes = static_cast<int>(inner.nodes_.size());
  std::vector<Node> nodes;
  append_renumbered(nodes, inner, [&](int value) {
    return value < inner.argument_count_ ? slot + value : operands + value - inner.argument_count_;
  });
  append_renumbered(nodes, *this, [&](int value) {
    if (value < slot) return value;
    if (value == slot) return operands + inner_nodes - 1;
    return value + inner.argument_count_ - 1 + (value < argument_count_ ? 0 : inner_nodes);
  });
  return {operands, nodes};
}

Elementwise Elementwise::drop_duplicate(int slot, int twin) const {
  std::vector<Node> nodes;
  append_renumbered(nodes, *this,
                    [&](int value) { return value == slot ? twin : value - (value > slot ? 1 : 0); });
  return {argument_count_ - 1, nodes};
}

Elementwise Elementwise::with_first(int slot) const {
  std::vector<Node> nodes;
  append_renumbered(nodes, *this,
                    [&](int value) { return value == slot ? 0 : value + (value < slot ? 1 : 0); });
  return {argument_count_, nodes};
}

std::string Elementwise::name() const {
  if (product_ != nullptr) return "sparse product sweep";
  if (sole_function()) return std::string(to_string(nodes_[0].function));
  return axis() ? "map-reduce" : "elementwise";
}

// Only a cast chooses its type. The others follow from the operands.
Fields Elementwise::fields() const {
  if (sole_function() == Function::cast) return {{"dtype", nodes_[0].dtype}};
  if (sole_function()) return {};
  Fields nodes;
  for (const auto& [function, dtype, arguments] : nodes_) {
    Fields node = {{"", function}};
    for (const int argument : std::span(arguments).first(arity(function))) node.emplace_back("", argument);
    if (function == Function::cast) node.emplace_back("", dtype);
    nodes.emplace_back("", node);
  }
  Fields fields = product_ != nullptr ? product_->fields() : Fields();
  fields.emplace_back("operands", argument_count_);
  fields.emplace_back("nodes", nodes);
  if (is_map()) return fields;
  Fields results;
  for (const auto& [value, reduction] : results_)
    results.emplace_back("", std::pair(reduction ? Reduce(*reduction, axis_).name() : "store", value));
  fields.emplace_back("results", results);
  if (axis()) fields.emplace_back("axis", axis_);
  return fields;
}

Type Elementwise::first_type(Types operands) const {
  return product_ != nullptr ? product_->infer(operands.first(SparseProduct::kOperands))[0] : operands[0];
}

std::vector<Type> Elementwise::infer(Types operands) const {
  expect_operands(name(), operands, operand_of(argument_count_));
  if (results_.empty() || value_count() > kMaxValues || argument_count_ + std::ssize(results_) > kMaxTensors)
    fail("an expression cannot have {} operands, {} nodes and {} results", operands.size(), nodes_.size(),
         results_.size());
  const Type first = first_type(operands);
  std::vector<DType> dtypes(first_loaded(), first.dtype);
  for (const Type& operand : operands.subspan(operand_of(first_loaded()))) {
    if (operand.shape != first.shape)
      fail("{} needs operands of one shape, not {} and {}", name(), first.shape, operand.shape);
    dtypes.push_back(operand.dtype);
  }
  for (const Node& node : nodes_) {
    std::vector<DType> arguments(arity(node.function));
    for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i] = dtypes.at(node.arguments[i]);
    if (node.function != Function::cast && result_dtype(node.function, arguments) != node.dtype) {
      fail("{} of {} does not give {}", to_string(node.function), arguments.back(), node.dtype);
    }
    dtypes.push_back(node.dtype);
  }
  std::vector<Type> types;
  types.reserve(results_.size());
  for (const auto& [value, reduction] : results_) {
    Type& type = types.emplace_back(Type{dtypes.at(value), first.shape});
    if (reduction) type.shape.at(axis_) = 1;
  }
  return types;
}

double Elementwise::flops(Types operands) const {
  const auto reductions =
      std::ranges::count_if(results_, [](const Result& each) { return each.reduction.has_value(); });
  return static_cast<double>(element_count(first_type(operands).shape)) *
             static_cast<double>(std::ssize(nodes_) + reductions) +
         (product_ != nullptr ? product_->flops(operands) : 0);
}

bool Elementwise::can_fail() const {
  return std::ranges::any_of(nodes_, [](const Node& node) {
    using enum Function;
    return !is_float(node.dtype) && (node.function == div || node.function == rem || node.function == pow ||
                                     node.function == position);
  });
}

bool Elementwise::can_overwrite(std::size_t operand, std::size_t result) const {
  return operand >= operand_of(first_loaded()) && !results_[result].reduction;
}

void Elementwise::evaluate(Views operands, Views results) const {
  const Shape& shape = (product_ != nullptr ? results[0] : operands[0]).layout->shape;
  const int along = axis().value_or(static_cast<int>(std::ranges::max_element(shape) - shape.begin()));
  std::int64_t length = shape.empty() ? 1 : shape[along];
  if (product_ != nullptr) length = product_->pattern()->rows;
  const auto stride = [&](const HostView& view) { return shape.empty() ? 1 : view.layout->strides[along]; };

  Run run(*this, operands);
  std::array<Total, kMaxTensors> totals;
  for_each_line(shape, along, [&](Index index) {
    const auto address = [&](const HostView& view) {
      return view.data + view.layout->at(index) * size_of(view.dtype);
    };
    for (std::size_t r = 0; r < results.size(); ++r) {
      if (const auto kind = results_[r].reduction) totals[r] = Total(*kind, results[r].dtype);
    }
    std::optional<SlicedPattern::Rows> rows;
    for (; index[along] < length; index[along] += Run::kLength) {
      const std::int64_t count = std::min(Run::kLength, length - index[along]);
      for (std::int64_t i = 0; product_ != nullptr && i < count; ++i) {
        const std::int64_t row = index[0] + i;
        if (row % SlicedPattern::kBlockRows == 0)
          rows.emplace(*product_->pattern(), row / SlicedPattern::kBlockRows);
        visit_wide_float(operands[0].dtype, [&]<class T>() {
          store(run[0], i, static_cast<T>(SparseProduct::element(*rows, operands, row)));
        });
      }
      for (int value = first_loaded(); value < argument_count_; ++value) {
        const HostView& operand = operands[operand_of(value)];
        copy_line(size_of(operand.dtype), address(operand), stride(operand), run[value], 1, count);
      }
      run.compute(count);
      for (std::size_t r = 0; r < results.size(); ++r) {
        if (results_[r].reduction) {
          totals[r].add(run[results_[r].value], count);
        } else {
          copy_line(size_of(results[r].dtype), run[results_[r].value], 1, address(results[r]),
                    stride(results[r]), count);
        }
      }
    }
    index[along] = 0;
    for (std::size_t r = 0; r < results.size(); ++r) {
      if (results_[r].reduction) totals[r].write(address(results[r]));
    }
  });
}

std::int64_t distinct_size(const ir::Layout& layout) {
  std::int64_t size = 1;
  for (int axis = 0; axis < layout.rank(); ++axis) size *= layout.strides[axis] != 0 ? layout.shape[axis] : 1;
  return size;
}

Function combiner_of(Reduce::Kind kind, DType dtype) {
  const bool is_bool = dtype == DType::boolean;
  switch (kind) {
    case Reduce::Kind::sum: return is_bool ? Function::logical_or : Function::add;
    case Reduce::Kind::product: return is_bool ? Function::logical_and : Function::mul;
    case Reduce::Kind::min: return is_bool ? Function::logical_and : Function::minimum;
    default: return is_bool ? Function::logical_or : Function::maximum;
  }
}

}  // namespace plait::ops

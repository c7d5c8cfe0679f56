#include "ops/encoding.hpp"

#include <bit>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ir/broadcast.hpp"
#include "ops/indexing.hpp"

namespace plait::ops {
namespace {

template <class T>
T number_at(const HostView& view, const Index& index) {
  return load_as<T>(view.dtype, view.data, view.layout->at(index));
}

Epilogue after(std::size_t factors, Epilogue epilogue) {
  epilogue.scale_slot = factors;
  return epilogue;
}

Fields joined(Fields fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
  return fields;
}

/// A number for each position of `shape`, from one for each block.
ir::Object& spread(const Primitives& p, ir::Object& parameter, const Shape& shape, int axis,
                   std::int64_t block) {
  ir::Layout repeats = parameter.layout();
  if (block == 1) return parameter;
  repeats.shape.insert(repeats.shape.begin() + axis + 1, block);
  repeats.strides.insert(repeats.strides.begin() + axis + 1, 0);
  const ir::Object& all = p.copy(p.view(parameter, repeats));
  const Shape whole = splice(shape, axis, axis + 1, {repeats.shape[axis] * block});
  return p.view(all, ir::Layout::row_major(whole).slice(axis, 0, shape[axis]));
}

/// `x` as `dtype`. What is broadcast is converted only once.
ir::Object& converted(const Primitives& p, ir::Object& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const ir::Layout once = ir::without_repeats(x.layout());
  // Folding is over, and later passes look for numbers.
  if (x.bag().kind() == ir::Bag::Kind::constant && once.size() == 1) {
    const ir::Object& number =
        p.constant(dtype, load_as<double>(x.dtype(), x.bag().value().data(), once.offset));
    return p.view(number, number.layout().broadcast_to(x.shape()));
  }
  const ir::Object& result =
      p.apply(std::make_shared<Elementwise>(Function::cast, dtype), {&p.view(x, once)});
  return p.view(result, result.layout().broadcast_to(x.shape()));
}

}  // namespace

Fields Encoding::fields() const {
  return {{"kind", static_cast<int>(kind)}, {"block", block, 1}, {"bits", bits, 8}, {"is_packed", is_packed}};
}

void Encoding::check(Types stored, const Shape& shape, int axis) const {
  const auto in_runs_of = [&](std::int64_t run) {
    return run == 1 ? shape : splice(shape, axis, axis + 1, {ceil_div(shape[axis], run)});
  };
  const DType dtype = stored[0].dtype;
  const bool suits = kind == Kind::integers
                         ? is_integer(dtype)
                         : dtype == (kind == Kind::float16 ? DType::float16 : DType::uint16);
  if (!suits || stored[0].shape != in_runs_of(per_element()))
    fail("{} {} are not the codes of {}", dtype, stored[0].shape, shape);
  if (kind != Kind::integers) return;
  if (stored[1] != Type{DType::float32, in_runs_of(block)} || stored[2].shape != stored[1].shape ||
      (stored[2].dtype != dtype && stored[2].dtype != DType::float32))
    fail("the scales {} and zeros {} do not suit blocks of {} in {}", stored[1].shape, stored[2].shape, block,
         shape);
}

float Encoding::decode(Views stored, Index index, int axis) const {
  if (kind == Kind::bfloat16) return std::bit_cast<float>(number_at<std::uint32_t>(stored[0], index) << 16);
  if (kind == Kind::float16) return number_at<float>(stored[0], index);
  const std::int64_t position = index.at(axis);
  index.at(axis) = position / per_element();
  auto code = number_at<std::int64_t>(stored[0], index);
  if (is_packed) code = (code >> (position % per_element() * bits)) & ((1 << bits) - 1);
  index.at(axis) = position / block;
  return (static_cast<float>(code) - number_at<float>(stored[2], index)) * number_at<float>(stored[1], index);
}

Fields Dequantize::fields() const { return joined(encoding_.fields(), {{"axis", axis_, 0}}); }

std::vector<Type> Dequantize::infer(Types operands) const {
  expect_operands(name(), operands, encoding_.tensors());
  encoding_.check(operands, operands[0].shape, axis_);
  return {{DType::float32, operands[0].shape}};
}

void Dequantize::evaluate(Views operands, Views results) const {
  for_each_index(results[0].layout->shape, [&](const Index& index) {
    put<float>(results[0], index, encoding_.decode(operands, index, axis_));
  });
}

void Dequantize::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  if (encoding_.kind == Encoding::Kind::bfloat16) {
    ir::Object& bits = p.map(Function::shift_left, converted(p, *operands[0], DType::uint32), 16);
    p.apply(std::make_shared<Reinterpret>(DType::float32), {&bits});
    return;
  }
  ir::Object& codes = p.apply(std::make_shared<Elementwise>(Function::cast, DType::float32), {operands[0]});
  if (encoding_.kind == Encoding::Kind::float16) return;
  const auto parameter = [&](std::size_t slot) {
    return &spread(p, converted(p, *operands[slot], DType::float32), codes.shape(), axis_, encoding_.block);
  };
  p.map(Function::mul, {&p.map(Function::sub, {&codes, parameter(2)}), parameter(1)});
}

EncodedMatMul::EncodedMatMul(const Encoding& encoding, bool may_round, Epilogue epilogue)
    : Product(after(1 + encoding.tensors(), std::move(epilogue))),
      encoding_(encoding),
      may_round_(may_round) {}

std::shared_ptr<const Product> EncodedMatMul::with(const Epilogue& epilogue) const {
  return std::make_shared<EncodedMatMul>(encoding_, may_round_, epilogue);
}

Fields EncodedMatMul::fields() const {
  return joined(joined(encoding_.fields(), {{"may_round", may_round_}}), Product::fields());
}

std::vector<Type> EncodedMatMul::infer(Types operands) const {
  expect_operands(name(), operands, epilogue().operand_count());
  Type result = operands[0];
  if (result.dtype != DType::float32 || result.shape.size() < 2 || operands[1].shape.size() != 2)
    fail("{} needs float32 [batch..., m, k] and one matrix, not {} {} and {}", name(), result.dtype,
         result.shape, operands[1].shape);
  encoding_.check(operands.subspan(1), {result.shape.back(), operands[1].shape[1]}, 0);
  result.shape.back() = operands[1].shape[1];
  check_epilogue(operands, result.shape);
  return {result};
}

Reach EncodedMatMul::reach(Types operands, std::size_t operand, int axis) const {
  if (operand > 0) return reach_of_epilogue(operand, axis);
  return axis + 1 == std::ssize(operands[0].shape) ? Reach::padded(0) : Reach::aligned(axis);
}

void EncodedMatMul::evaluate(Views operands, Views results) const {
  const int rank = results[0].layout->rank();
  for_each_index(results[0].layout->shape, [&](const Index& index) {
    double sum = 0;
    Index left = index;
    for (std::int64_t& k = left.at(rank - 1) = 0; k < operands[0].layout->shape.back(); ++k)
      sum += double{get<float>(operands[0], left)} *
             encoding_.decode(operands.subspan(1), {k, index.at(rank - 1)}, 0);
    put<float>(results[0], index, finish(sum, operands, rank, index));
  });
}

IntegerProduct::IntegerProduct(const Product& form, Epilogue epilogue)
    : Product(after(kOffset + 1, std::move(epilogue))), form_(form.with(this->epilogue())) {}

std::shared_ptr<const Product> IntegerProduct::with(const Epilogue& epilogue) const {
  return std::make_shared<IntegerProduct>(*form_, epilogue);
}

std::vector<Type> IntegerProduct::infer(Types operands) const {
  expect_operands(name(), operands, epilogue().operand_count());
  const std::array<Type, 2> as_floats = {
      {{DType::float32, operands[0].shape}, {DType::float32, operands[1].shape}}};
  const Shape shape = form_->with({})->infer(as_floats).front().shape;
  const Shape features = {shape[feature_axis(static_cast<int>(shape.size()))]};
  if (!is_byte(operands[0].dtype) || !is_byte(operands[1].dtype))
    fail("{} takes int8 and uint8, not {} and {}", name(), operands[0].dtype, operands[1].dtype);
  if (operands[kLeftZero] != Type{operands[0].dtype, {}} ||
      operands[kRightZero] != Type{operands[1].dtype, features} ||
      operands[kOffset] != Type{DType::int32, features})
    fail("{} needs one zero point for its input and one for each feature, each of its tensor's type", name());
  check_epilogue(operands, shape);
  if (const auto& sum = epilogue().sum) return {{sum->result.dtype, shape}};
  if (const auto& rounding = epilogue().requantization) return {{rounding->dtype, shape}};
  return {{epilogue().scale ? DType::float32 : DType::int32, shape}};
}

Reach IntegerProduct::reach(Types operands, std::size_t operand, int axis) const {
  // Zeros past a length would not be zero less the zero point.
  const Reach reach = form_->reach(operands, operand, axis);
  return reach.kind == Reach::Kind::aligned ? reach : Reach();
}

void IntegerProduct::evaluate(Views operands, Views results) const {
  const int rank = results[0].layout->rank();
  const Conv* window = conv();
  const auto byte_at = [&](std::size_t slot, std::int64_t position) -> std::int64_t {
    const auto byte = load<std::uint8_t>(operands[slot].data, position);
    return operands[slot].dtype == DType::int8 ? static_cast<std::int8_t>(byte) : byte;
  };
  for_each_index(results[0].layout->shape, [&](const Index& index) {
    const Index feature = {index.at(feature_axis(rank))};
    const auto left_zero = number_at<std::int64_t>(operands[kLeftZero], {});
    const auto right_zero = number_at<std::int64_t>(operands[kRightZero], feature);
    std::int64_t sum = get<std::int32_t>(operands[kOffset], feature);
    const auto add = [&](std::int64_t left, std::int64_t right) {
      sum += (byte_at(0, left) - left_zero) * (byte_at(1, right) - right_zero);
    };
    if (window != nullptr) {
      window->for_each_term(operands, index, std::cref(add));  // which, unlike a copy, needs no allocation
    } else {
      MatMul::for_each_term(operands, index, add);
    }
    const auto wrapped = static_cast<std::int32_t>(sum);
    const double value = epilogue().scale ? finish(wrapped, operands, rank, index) : wrapped;
    visit_dtype(results[0].dtype, [&]<class T>() { put<T>(results[0], index, value); });
  });
}

}  // namespace plait::ops

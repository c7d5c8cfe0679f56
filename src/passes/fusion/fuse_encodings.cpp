// Has products and lookups read narrow numbers as they are stored. It runs before constants are folded, which
// would widen the weights for good.
#include "base/shape.hpp"
#include "ops/encoding.hpp"
#include "ops/half_product.hpp"
#include "ops/movement.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ir::Layout;
using ops::Encoding;
using ops::Function;
using ops::op_of;

/// A longer sum of products of bytes might not fit int32.
constexpr std::int64_t kDeepest = INT32_MAX / (255 * 255);
/// Smaller weights lie in the cache at any width.
constexpr std::int64_t kLeastWeights = 1 << 12;

const ir::Instr* writer_of(const ir::Object& value) {
  return is_malleable(value.bag()) ? value.bag().writers().front() : nullptr;
}

/// Whether folding will make it a constant, as it will weights that the model itself quantises.
bool will_be_constant(const ir::Object& value) {
  constexpr std::size_t kLongestSearch = 64;
  std::vector values = {&value};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_constant(*values[i])) continue;
    const ir::Instr* writer = writer_of(*values[i]);
    if (writer == nullptr || writer->results().size() != 1 || !only_makes_temporaries(*writer) ||
        values.size() > kLongestSearch)
      return false;
    values.insert(values.end(), writer->operands().begin(), writer->operands().end());
  }
  return true;
}

/// An operand, as the tensors that it is decoded from.
struct Stored {
  Encoding encoding;
  int axis;
  std::vector<ir::Object*> tensors;

  const ir::Object& codes() const { return *tensors[0]; }
  const ir::Object& scales() const { return *tensors[1]; }
  const ir::Object& zeros() const { return *tensors[2]; }

  /// Whether they are bytes, with a scale and a zero for each position of `along`; or just one, if that is
  /// -1.
  bool has_bytes_by(int along) const {
    return encoding.kind == Encoding::Kind::integers && encoding.block == 1 &&
           ops::is_byte(codes().dtype()) && zeros().dtype() == codes().dtype() &&
           varies_only_along(scales().layout(), along) && varies_only_along(zeros().layout(), along);
  }
};

/// What `reader` could read in place of the view `layout` of the Bag of `value`.
std::optional<Stored> stored_form(ir::Module& module, const ir::Instr& reader, const ir::Object& value,
                                  const Layout& layout) {
  const ir::Instr* writer = writer_of(value);
  const auto* op = writer != nullptr ? op_of<ops::Dequantize>(*writer) : nullptr;
  const bool is_half = function_of(writer) == Function::cast && writer->operand(0).dtype() == DType::float16;
  if ((op == nullptr && !is_half) || value.dtype() != DType::float32 || layout.size() == 0 ||
      !can_be_delayed(*writer, reader))
    return std::nullopt;

  Stored stored{is_half ? Encoding{Encoding::Kind::float16} : op->encoding(), is_half ? 0 : op->axis(), {}};
  const Layout& written = writer->result().layout();
  // Only a whole tensor, or a transposed matrix, keeps its blocks.
  const bool has_blocks = stored.encoding.block > 1;
  const bool is_transposed = has_blocks && layout != written;
  if (is_transposed && (written.rank() != 2 || layout != written.permute(std::array{1, 0})))
    return std::nullopt;
  if (is_transposed) stored.axis = 1 - stored.axis;
  for (const ir::Object* operand : writer->operands()) {
    std::optional<Layout> view = has_blocks ? operand->layout() : layout.follow(written, operand->layout());
    if (!view) return std::nullopt;
    stored.tensors.push_back(
        &module.create_object(operand->bag(), is_transposed ? view->permute(std::array{1, 0}) : *view));
  }
  return stored;
}

/// Makes the product of two dequantised operands an integer one, and scales its sums.
bool multiply_integers(ir::Module& module, ir::Instr& instr, const ops::Product& product) {
  const bool is_conv = op_of<ops::Conv>(instr) != nullptr;
  const Shape& weights = instr.operand(1).shape();
  const int along = is_conv ? 0 : static_cast<int>(weights.size()) - 1;
  const auto a = stored_form(module, instr, instr.operand(0), instr.operand(0).layout());
  const auto b = a ? stored_form(module, instr, instr.operand(1), instr.operand(1).layout()) : std::nullopt;
  if (!b || !a->has_bytes_by(-1) || !b->has_bytes_by(along) || !will_be_constant(b->codes()) ||
      (is_conv ? element_count(weights) / weights[0] : weights[along - 1]) > kDeepest)
    return false;

  const ops::Primitives p(module, instr);
  const auto first = [&](const ir::Object& x) { return &p.view(x, {{}, {}, x.layout().offset}); };
  const auto line = [&](const ir::Object& x) { return &p.view(x, line_along(x.layout(), along)); };
  const ir::Object& nought = p.constant(DType::int32, 0);
  const ir::Object& scales = p.map(Function::mul, {line(b->scales()), first(a->scales())});
  ir::Object& sums = p.apply(std::make_shared<ops::IntegerProduct>(product),
                             {a->tensors[0], b->tensors[0], first(a->zeros()), line(b->zeros()),
                              &p.view(nought, nought.layout().broadcast_to(scales.shape()))});
  Layout by_feature{sums.shape(), Shape(weights.size())};
  by_feature.strides[product.feature_axis(by_feature.rank())] = 1;
  p.map(Function::mul, {&p.apply(std::make_shared<ops::Elementwise>(Function::cast, DType::float32), {&sums}),
                        &p.view(scales, by_feature)});
  instr.prev()->set_result(0, &instr.result());
  return true;
}

/// Has a matmul decode its own weights.
bool multiply_encoded(ir::Module& module, ir::Instr& instr) {
  const Layout& batched = instr.operand(1).layout();
  const Layout matrix{{batched.shape.end() - 2, batched.shape.end()},
                      {batched.strides.end() - 2, batched.strides.end()},
                      batched.offset};
  if (ops::distinct_size(batched) != matrix.size() || matrix.size() < kLeastWeights) return false;
  std::optional<Stored> b = stored_form(module, instr, instr.operand(1), matrix);
  if (!b || !will_be_constant(instr.operand(1))) return false;
  if (b->has_bytes_by(1)) {
    b->encoding.block = matrix.shape[0];
    for (const int slot : {1, 2})
      b->tensors[slot] =
          &module.create_object(b->tensors[slot]->bag(), b->tensors[slot]->layout().slice(0, 0, 1));
  } else if (b->encoding.kind == Encoding::Kind::integers &&
             (b->axis != 0 || b->encoding.block % 8 != 0 || !ops::is_byte(b->codes().dtype()))) {
    return false;
  }
  b->tensors.insert(b->tensors.begin(), &instr.operand(0));
  insert_eval(module, instr, instr, std::make_shared<ops::EncodedMatMul>(b->encoding), b->tensors,
              instr.result());
  return true;
}

/// Looks the codes up, and decodes only those.
bool gather_codes(ir::Module& module, ir::Instr& instr, const ops::Gather& gather) {
  if (instr.operand(1).shape().size() != 1) return false;
  std::optional<Stored> table = stored_form(module, instr, instr.operand(0), instr.operand(0).layout());
  if (!table || !will_be_constant(instr.operand(0)) || table->codes().layout().size() < kLeastWeights ||
      (table->encoding.block > 1 && table->axis == gather.axis()))
    return false;
  const ops::Primitives p(module, instr);
  for (ir::Object*& tensor : table->tensors) {
    // What is the same all along the axis needs no lookup, and would be spread out by one.
    Layout once = tensor->layout();
    const Shape shape =
        splice(once.shape, gather.axis(), gather.axis() + 1, {instr.result().shape()[gather.axis()]});
    for (int axis = 0; axis < once.rank() && tensor != table->tensors[0]; ++axis) {
      if (once.strides[axis] == 0) once.shape[axis] = 1;
    }
    const bool is_same = tensor != table->tensors[0] && once.shape[gather.axis()] == 1;
    const ir::Object& found =
        is_same ? p.view(*tensor, once)
                : p.apply(instr.as<ir::Eval>()->op(), {&p.view(*tensor, once), &instr.operand(1)});
    tensor = &p.view(found, found.layout().broadcast_to(shape));
  }
  insert_eval(module, instr, instr, std::make_shared<ops::Dequantize>(table->encoding, table->axis),
              table->tensors, instr.result());
  return true;
}

/// Has what follows a concat of dequantised parts done to each part, up to a cast to bytes. The parts then
/// meet as bytes, and their products can write them.
bool concat_bytes(ir::Module& module, ir::Instr& instr) {
  const auto is_dequantized = [](const ir::Object* part) {
    return writer_of(*part) != nullptr && op_of<ops::Dequantize>(*writer_of(*part)) != nullptr;
  };
  if (!std::ranges::all_of(instr.operands(), is_dequantized)) return false;
  std::vector<FunctionUse> uses;
  for (const ir::Object* last = &instr.result(); !ops::is_byte(last->dtype());
       last = &uses.back().instr->result()) {
    const std::optional<FunctionUse> use = sole_function_use(*last);
    if (!use || arity(use->function) > 2 ||
        (arity(use->function) == 2 && !varies_only_along(use->other_operand().layout(), -1)))
      return false;
    uses.push_back(*use);
  }
  ir::Instr& end = *uses.back().instr;
  if (!std::ranges::all_of(uses, [&](const Use& use) { return can_be_delayed(*use.instr, end); }))
    return false;

  const ops::Primitives p(module, end);
  std::vector<ir::Object*> parts = operands_of(instr);
  for (ir::Object*& part : parts) {
    for (const FunctionUse& use : uses) {
      std::vector<ir::Object*> operands = operands_of(*use.instr);
      for (ir::Object*& x : operands)
        x = &p.view(*x, {part->shape(), Shape(part->shape().size()), x->layout().offset});
      operands[use.slot] = part;
      part = &p.apply(use.instr->as<ir::Eval>()->op(), operands);
    }
  }
  insert_eval(module, end, instr, instr.as<ir::Eval>()->op(), parts, end.result());
  for (const FunctionUse& use : uses) use.instr->erase();
  return true;
}

/// Has a matmul read both its factors as the float16 numbers that they were widened from.
bool multiply_halves(ir::Module& module, ir::Instr& instr) {
  const auto* encoded = op_of<ops::EncodedMatMul>(instr);
  if (encoded != nullptr ? encoded->encoding().kind != Encoding::Kind::float16
                         : op_of<ops::MatMul>(instr) == nullptr)
    return false;
  std::vector<ir::Object*> operands = operands_of(instr);
  for (ir::Object*& factor : std::span(operands).first(encoded != nullptr ? 1 : 2)) {
    const std::optional<Stored> stored = stored_form(module, instr, *factor, factor->layout());
    if (!stored || stored->encoding.kind != Encoding::Kind::float16) return false;
    factor = stored->tensors[0];
  }
  Shape batched = instr.result().shape();
  batched.end()[-2] = operands[0]->shape().back();
  operands[1] = &module.create_object(operands[1]->bag(), operands[1]->layout().broadcast_to(batched));
  insert_eval(module, instr, instr, std::make_shared<ops::HalfMatMul>(op_of<ops::Product>(instr)->epilogue()),
              operands, instr.result());
  instr.erase();
  return true;
}

bool fuse(ir::Module& module, ir::Instr& instr) {
  if (op_of<ops::Concat>(instr) != nullptr) return concat_bytes(module, instr);
  if (const auto* gather = op_of<ops::Gather>(instr)) return gather_codes(module, instr, *gather);
  const bool is_matmul = op_of<ops::MatMul>(instr) != nullptr;
  if ((!is_matmul && op_of<ops::Conv>(instr) == nullptr) ||
      !op_of<ops::Product>(instr)->epilogue().is_empty())
    return false;
  return multiply_integers(module, instr, *op_of<ops::Product>(instr)) ||
         (is_matmul && multiply_encoded(module, instr));
}

}  // namespace

void fuse_encodings(ir::Module& module, const Target& /*target*/) {
  fuse_each(module, [&](Match& /*match*/, ir::Instr& instr) {
    const bool is_replaced = fuse(module, instr);
    if (is_replaced) instr.erase();
    return is_replaced;
  });
}

void fuse_float16_factors(ir::Module& module, const Target& target) {
  if (target.multiplies_float16)
    fuse_each(module, [&](Match& /*match*/, ir::Instr& instr) { return multiply_halves(module, instr); });
}

}  // namespace plait::passes

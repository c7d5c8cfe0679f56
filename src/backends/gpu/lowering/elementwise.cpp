#include "backends/gpu/lowering/elementwise.hpp"

#include <set>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/codegen/packs.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

/// The text of each tensor's element: the operands', and then the results'.
using Elements = std::vector<std::string>;

std::string total_of(std::size_t result) { return fmt::format("total{}", result); }

/// Returns statements that do the work for one element. A result may overwrite an operand, so all are loaded
/// before any is stored.
std::string work_on(const Elements& elements, const Expression& expression,
                    std::optional<DType> product = {}) {
  auto element = elements.begin();
  std::vector<DType> dtypes(product ? 1 : 0, product.value_or(DType::float32));
  std::string text;
  for (const Placed& operand : expression.operands) {
    text += fmt::format("const {} v{} = {};\n", value_type(operand.dtype), dtypes.size(),
                        loaded(*element++, operand.dtype));
    dtypes.push_back(operand.dtype);
  }
  text += statements_of(*expression.op, dtypes);
  for (std::size_t i = 0; i < expression.results.size(); ++i, ++element) {
    const auto [value, kind] = expression.op->results()[i];
    const DType dtype = expression.results[i].dtype;
    if (kind) {
      const Totals totals(*kind, dtype);
      text += fmt::format("{0} = {1}({0}, ({2})v{3});\n", total_of(i), totals.combine,
                          storage_type(totals.dtype), value);
    } else {
      text += fmt::format("{} = {};\n", *element, stored(fmt::format("v{}", value), dtype));
    }
  }
  return text;
}

/// Passes an expression's tensors to a kernel, and writes the text of their elements.
class TensorNames {
 public:
  /// Lines run along `axis`, if there is one. They are whole, unless `are_packs`.
  TensorNames(Kernel& kernel, std::optional<int> axis, std::int64_t width, bool are_packs)
      : kernel_(&kernel), axis_(axis), width_(width), are_packs_(are_packs) {}

  enum class Use : std::uint8_t { read, write, total };

  void add(const Placed& tensor, Use use) {
    const std::string name = kernel_->add_tensor(tensor, use == Use::read ? "const" : "");
    starts_.emplace_back(name, axis_ && !are_packs_ ? tensor.layout.slice(*axis_, 0, 1) : tensor.layout);
    const std::string step = kernel_->spell(axis_ ? tensor.layout.strides[*axis_] : 0);
    const auto at = [&](std::string_view position) {
      return fmt::format("{0}[{0}_at(line) + ({1}) * {2}]", name, position, step);
    };
    single.push_back(at(use == Use::total ? "part" : "i"));
    if (width_ == 1 || use == Use::total || !has_packs(tensor, axis_.value(), width_)) {
      in_pack_.push_back(at("(i) + k"));
      return;
    }
    in_pack_.push_back(name + "_pack.at[k]");
    const std::string_view type = storage_type(tensor.dtype);
    if (types_.insert(type).second) loads_ += fmt::format("typedef PACK_OF({0}, WIDTH) {0}_pack;\n", type);
    const std::string place = fmt::format("PACK_AT({}_pack, {})", type, single.back());
    loads_ += fmt::format("{}_pack {}_pack{};\n", type, name, use == Use::read ? " = " + place : "");
    if (use == Use::write) stores_ += fmt::format("{} = {}_pack;\n", place, name);
  }

  /// Returns statements that do the work for a pack. Tensors that have none go an element at a time.
  std::string work_on_pack(const Expression& expression) const {
    if (width_ == 1) return "ELEMENT(line, i)";
    return fmt::format("{}UNROLL for (i32 k = 0; k < WIDTH; ++k) {{\n{}}}\n{}", loads_,
                       work_on(in_pack_, expression), stores_);
  }

  /// Lines are numbered in the order in which those of tensor `leader` lie in memory.
  void finish(std::size_t leader) {
    std::swap(starts_[0], starts_[leader]);
    kernel_->walk(starts_);
  }

  Elements single;

 private:
  Kernel* kernel_;
  std::optional<int> axis_;
  std::int64_t width_;
  bool are_packs_;
  std::vector<std::pair<std::string, Layout>> starts_;
  Elements in_pack_;
  std::set<std::string_view> types_;
  std::string loads_;
  std::string stores_;
};

/// Has the kernel before do an expression on scalars, if it can.
bool merge_scalars(const Expression& expression, LaunchMerger& merger) {
  Kernel* carrier = merger.carrier_for(expression.operands.size() + expression.results.size());
  if (carrier == nullptr || expression.op->can_fail()) return false;
  // Tensors of different types may have the same place in turn, which a compiler would not expect.
  Elements elements;
  for (const Placed& operand : expression.operands)
    elements.push_back(carrier->add_tensor(operand, "const volatile") + "[0]");
  for (const Placed& result : expression.results)
    elements.push_back(carrier->add_tensor(result, "volatile") + "[0]");
  carrier->append(work_on(elements, expression));
  merger.merged("scalars");
  return true;
}

/// Merges the axes of a map's tensors, and gives it packs along the last if its first result has them.
void choose_packs(Expression& map) {
  std::vector<Placed*> tensors;
  for (auto* side : {&map.results, &map.operands}) {
    for (Placed& tensor : *side) tensors.push_back(&tensor);
  }
  std::vector<Layout> layouts(tensors.size());
  std::ranges::transform(tensors, layouts.begin(), &Placed::layout);
  layouts = merge_axes(layouts, layouts[0].order());
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i]->layout = layouts[i];

  const std::int64_t width = map.pack_width();
  const int last = layouts[0].rank() - 1;
  // Only a single line may end in a ragged pack.
  if (last > 0) {
    map.width = widest_pack(map.results[0], last, width);
  } else if (has_packs(map.results[0], last, width)) {
    map.width = width;
  }
}

}  // namespace

std::int64_t Expression::pack_width() const {
  constexpr std::size_t kMostNodes = 32;
  std::size_t widest = 1;
  for (const auto* side : {&operands, &results}) {
    for (const Placed& tensor : *side) widest = std::max(widest, size_of(tensor.dtype));
  }
  return op->nodes().size() <= kMostNodes ? kPackBytes / static_cast<std::int64_t>(widest) : 1;
}

std::size_t Expression::largest_operand() const {
  const auto size = [](const Placed& operand) { return ops::distinct_size(operand.layout); };
  return std::ranges::max_element(operands, {}, size) - operands.begin();
}

Expression expression_of(const ir::Instr& instr, const ops::Elementwise& op, Lowering& gpu) {
  Expression expression{&op, op.name(), {}, {}};
  for (const ir::Object* operand : instr.operands().subspan(op.operand_of(op.first_loaded())))
    expression.operands.push_back(gpu.place(*operand));
  for (const ir::Object* result : instr.results()) expression.results.push_back(gpu.place(*result));
  return expression;
}

Totals::Totals(ops::Reduce::Kind kind, DType terms)
    : dtype(terms == DType::float16 ? DType::float32 : terms) {
  using enum ops::Reduce::Kind;
  if (kind == sum || kind == product) {
    if (!is_float(terms)) dtype = DType::uint64;  // which wraps on overflow
    combine = kind == sum ? "ADD" : "MULTIPLY";
    identity = kind == sum ? "0" : "1";
  } else {
    const bool takes_least = kind == min || kind == argmin;
    combine = takes_least ? "MINIMUM" : "MAXIMUM";
    identity = takes_least ? highest(terms) : lowest(terms);
  }
}

void write_expression(Kernel& kernel, const Expression& expression, std::optional<DType> product) {
  using enum TensorNames::Use;
  const ops::Elementwise& op = *expression.op;
  const bool are_packs = !op.axis() && expression.width > 1;
  std::optional<int> axis = product ? 0 : op.axis();
  if (are_packs) axis = expression.results[0].layout.rank() - 1;
  TensorNames names(kernel, axis, expression.width, are_packs);
  for (const Placed& operand : expression.operands) names.add(operand, read);

  std::string begin;
  std::string end;
  for (std::size_t i = 0; i < expression.results.size(); ++i) {
    const Placed& result = expression.results[i];
    const auto kind = op.results()[i].reduction;
    names.add(result, kind ? total : write);
    if (!kind) continue;
    const Totals totals(*kind, result.dtype);
    begin += fmt::format("SHARED {0} {1}_shared[GROUP_SIZE];\n{0} {1} = {2};\n", storage_type(totals.dtype),
                         total_of(i), totals.identity);
    end += fmt::format(
        "COMBINE_TEAM({0}, {1}, {0}_shared, member, team, spacing)\nif ((member) == 0 && (counts)) {2} = {3};\n",
        total_of(i), totals.combine, names.single.back(), stored(total_of(i), result.dtype));
  }
  names.finish(op.axis() && !product ? expression.largest_operand() : expression.operands.size());
  kernel.define("WIDTH", expression.width)
      .define("ELEMENT(line, i)", work_on(names.single, expression, product));
  kernel.define("PACK(line, i)", names.work_on_pack(expression)).define("BEGIN_TOTALS", begin);
  kernel.define("END_TOTALS(line, part, member, team, spacing, counts)", end);
}

void add_expression(const Expression& expression, Kernel kernel, std::int64_t groups, double share,
                    Lowering& gpu) {
  gpu.add(expression.name, kernel.launch(groups), share);
  if (groups > 0 && !expression.op->can_fail()) gpu.merger().offer(std::move(kernel), groups);
}

void add_map(Expression expression, double share, Lowering& gpu) {
  const std::int64_t count = expression.results[0].layout.size();
  if (count == 1 && merge_scalars(expression, gpu.merger())) return;
  // Until the device is full, more work-items gain more than wider ones.
  if (count >= gpu.groups_to_fill() * kGroupSize) choose_packs(expression);
  Kernel kernel("elementwise.cl", "elementwise");
  write_expression(kernel.pass("count", count), expression);
  add_expression(expression, std::move(kernel), divide_up(count, expression.width * kGroupSize), share, gpu);
}

Expression with_partial_totals(Expression expression, std::int64_t pieces, Lowering& gpu) {
  for (std::size_t i = 0; const auto& [value, kind] : expression.op->results()) {
    Placed& result = expression.results[i++];
    if (!kind || pieces == 1) continue;
    Shape shape = result.layout.shape;
    shape[*expression.op->axis()] = pieces;
    result = gpu.scratch(Totals(*kind, result.dtype).dtype, Layout::row_major(shape));
  }
  return expression;
}

bool lower_elementwise(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::Elementwise>(instr);
  if (op == nullptr || op->product() != nullptr) return false;
  const Expression expression = expression_of(instr, *op, gpu);
  if (op->axis()) {
    add_reduction(expression, gpu);
  } else {
    add_map(expression, 1, gpu);
  }
  return true;
}

}  // namespace plait::gpu

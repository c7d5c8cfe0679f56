// From Graph and Program to IR.
#include <unordered_map>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/state.hpp"
#include "plait/experimental/compile.hpp"

namespace plait::ir {
namespace {

using graph::Access;
using graph::Source;
using graph::View;

class Lowering {
 public:
  explicit Lowering(Module& module) : module_(&module), block_(&module.create_block()) {
    module.append(*block_);
  }

  void add_input(const Source& source) {
    Object& object = create_port(Bag::Kind::input, source.type);
    module_->add_input(source.name, object);
    bags_[&source] = &object.bag();
  }

  void add_statement(const Source& source) {
    if (source.value) return;
    for (const View& operand : source.operands) make_available(*operand.source);
    compute(source);
  }

  void add_output(const std::string& name, const View& view) {
    with_context([&] { return fmt::format("the output {:?}", name); }, [&] { make_available(*view.source); });
    Object& object = create_port(Bag::Kind::output, {view.source->type.dtype, view.layout.shape});
    module_->add_output(name, object);
    Copy& copy = module_->create_copy(object_for(view), object);
    copy.label = name;
    block_->append(copy);
  }

 private:
  Object& create_port(Bag::Kind kind, const Type& type) {
    Bag& bag = module_->create_bag(kind, type.dtype, element_count(type.shape));
    return module_->create_object(bag, Layout::row_major(type.shape));
  }

  /// Computes `root` here if it is deferred, with whatever deferred views it is made of.
  void make_available(Source& root) {
    const auto is_done = [&](const Source& source) {
      if (source.value || bags_.contains(&source)) return true;
      if (source.kind == Source::Kind::result) {
        fail("the result of {} is needed, but another Program computes it", source.op->name());
      }
      return false;
    };
    graph::visit_operands_first(root, is_done, [&](const Source& source) { compute(source); });
  }

  void compute(const Source& source) {
    std::vector<Object*> operands;
    operands.reserve(source.operands.size());
    for (const View& operand : source.operands) operands.push_back(&object_for(operand));
    Object& result = module_->create_temporary(source.type.dtype, Layout::row_major(source.type.shape));
    Instr& instr = source.op != nullptr
                       ? static_cast<Instr&>(module_->create_eval(source.op, operands, {&result}))
                       : module_->create_copy(*operands[0], result);
    instr.label = source.name;
    block_->append(instr);
    bags_[&source] = &result.bag();
  }

  Object& object_for(const View& view) {
    Bag*& bag = bags_[view.source];
    if (bag == nullptr) bag = &module_->create_constant(view.source->value.value());
    return module_->create_object(*bag, view.layout);
  }

  Module* module_;
  Block* block_;
  std::unordered_map<const Source*, Bag*> bags_;
};

}  // namespace

std::unique_ptr<Module> lower(const Graph& graph, const Program& program) {
  const std::shared_ptr<graph::State>& state = Access::state(graph);
  if (Access::state(program) != nullptr && Access::state(program) != state) {
    fail("the Program works on the tensors of another Graph");
  }
  auto module = std::make_unique<Module>();
  Lowering lowering(*module);
  for (const Source* input : state->inputs) lowering.add_input(*input);
  for (const Source* result : Access::statements(program)) lowering.add_statement(*result);
  for (const auto& [name, view] : state->outputs) lowering.add_output(name, view);
  return module;
}

}  // namespace plait::ir

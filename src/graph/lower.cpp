// From Graph and Programs to IR. Variables and the results of ops all start as state.
#include <algorithm>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/statements.hpp"
#include "graph/vertices.hpp"
#include "ops/check.hpp"
#include "ops/lengths.hpp"
#include "ops/movement.hpp"
#include "plait/experimental/compile.hpp"

namespace plait::graph {
namespace {

using ir::Bag;
using ir::Layout;
using ir::Object;
using StreamKind = ir::Stream::Kind;

class Lowering {
 public:
  Lowering(State& state, ir::Module& module)
      : state_(&state), module_(&module), lowered_(state.sources.size()) {
    module.machine = state.machine;
    for (Source* input : state.inputs) module.add_input(input->name, whole(*input));
    for (const auto& [name, view] : state.outputs) {
      std::vector<int> open_axes;
      for (int axis = 0; axis < std::ssize(view.extents); ++axis) {
        if (view.extents[axis].is_fixed()) continue;
        open_axes.push_back(axis);
        output_lengths_.push_back(&state.scalars.at(view.extents[axis]));
      }
      add_output(name, view.source->type.dtype, view.layout.shape, std::move(open_axes));
    }
    if (!output_lengths_.empty())
      add_output(std::string(ir::kLengthsOutput), DType::int64, {std::ssize(output_lengths_)});
    // A variable takes its place on a tile machine whether or not it is used.
    for (Source& source : state.sources) {
      if (source.kind == Source::Kind::variable) bag_of(source);
    }
  }

  void add_program(const Statements& statements) {
    begin_program();
    compute_lengths_after(nullptr);
    add(statements);
    write_outputs();
    write_carried();
  }

  void add_host_programs() {
    for (const auto& [kind, views] :
         {std::pair{StreamKind::read, &state_->host_reads}, {StreamKind::write, &state_->host_writes}}) {
      for (const auto& [name, view] : *views) {
        begin_program();
        add(Transfer{kind, name, view});
      }
    }
  }

  /// A result that nothing computes would read as zeros.
  void check_results() const {
    for (const Source& source : state_->sources) {
      const Lowered& lowered = lowered_[source.number];
      if (source.kind == Source::Kind::result && !source.value && lowered.bag != nullptr &&
          !lowered.is_computed) {
        fail("the result of {} is needed, but another Program computes it", source.op->name());
      }
    }
  }

  /// A program that reads a status handles the failures itself, so the check becomes a plain copy.
  void drop_checks_of_read_statuses() {
    for (ir::Instr* check : module_->instructions()) {
      if (ops::op_of<ops::CheckStatus>(*check) == nullptr || check->result().bag().readers().empty())
        continue;
      check->parent()->insert(check, module_->create_copy(check->operand(0), check->result()));
      check->erase();
    }
  }

 private:
  void begin_program() {
    block_ = &module_->create_block();
    module_->append(*block_);
    forget_deferred();
    forget_lengths(0);
  }

  void add_output(const std::string& name, DType dtype, const Shape& shape, std::vector<int> open_axes = {}) {
    Bag& bag = module_->create_bag(Bag::Kind::output, dtype, element_count(shape));
    module_->add_output(name, module_->create_object(bag, Layout::row_major(shape)), std::move(open_axes));
  }

  void write_outputs() {
    std::vector<Object*> lengths;
    for (std::size_t i = 0; const auto& [name, view] : state_->outputs) {
      const ir::Port& port = module_->outputs()[i++];
      std::vector operands = {&read(view)};
      if (port.open_axes.empty()) {
        emit(module_->create_copy(*operands[0], *port.object), name);
        continue;
      }
      while (operands.size() <= port.open_axes.size()) {
        operands.push_back(&read(*output_lengths_[lengths.size()]));
        lengths.push_back(reshaped(*operands.back(), {1}));
      }
      const auto pack =
          std::make_shared<ops::Repack>(ops::Repack::Direction::pack, view.layout.shape, port.open_axes);
      // It goes right after what it packs, which is then in the cache, and need not be kept to the end.
      emit_early(module_->create_eval(pack, operands, {reshaped(*port.object, {view.layout.size()})}), name);
    }
    if (!lengths.empty())
      emit(module_->create_eval(std::make_shared<ops::Concat>(0), lengths,
                                {module_->outputs().back().object}));
  }

  /// All the values are read before any variable is written.
  void write_carried() {
    std::vector<Object*> values;
    for (const auto& [value, variable] : state_->carried) {
      values.push_back(&read(value));
      if (!values.back()->bag().is_external) continue;
      Object& saved =
          module_->create_temporary(values.back()->dtype(), Layout::row_major(value.layout.shape));
      emit(module_->create_copy(*std::exchange(values.back(), &saved), saved));
    }
    for (std::size_t i = 0; const auto& [value, variable] : state_->carried)
      emit(module_->create_copy(*values[i++],
                                module_->create_object(bag_of(*variable.source), variable.layout)),
           variable.source->name);
  }

  Object* reshaped(const Object& dense, const Shape& shape) const {
    return &module_->create_object(dense.bag(), dense.layout().reshape(shape).value());
  }

  void add(const Statements& statements) {
    for (const auto& statement : statements.list) {
      std::visit([this](const auto& what) { this->add(what); }, statement->what);
    }
  }

  template <class Fill>
  void inside(ir::Block& block, const Fill& fill) {
    ir::Block* outer = std::exchange(block_, &block);
    const std::size_t lengths = lengths_.size();
    forget_deferred();
    fill();
    forget_deferred();
    forget_lengths(lengths);
    block_ = outer;
  }

  void add(const Compute& compute) {
    Source& result = *compute.result;
    if (result.value) return;
    const std::vector<Object*> operands = read_operands(result);
    std::vector<Object*> results;
    bool was_in_use = false;
    for (Source* each : results_with(result)) {
      was_in_use = was_in_use || lowered_[each->number].bag != nullptr;
      results.push_back(&whole(*each));
      lowered_[each->number].is_computed = true;
    }
    emit(module_->create_eval(result.op, operands, results), result.name);
    if (was_in_use) forget_deferred();
    for (const Source* each : results_with(result)) compute_lengths_after(each);
  }

  void add(const Assign& assign) {
    Object& from = read(assign.from);
    const bool overlaps =
        assign.into.source->kind != Source::Kind::deferred && &from.bag() == &bag_of(*assign.into.source);
    write(
        assign.into, overlaps, [&](Object& into) -> ir::Instr& { return module_->create_copy(from, into); },
        assign.label);
  }

  void add(const Execute& execute) {
    const Vertices& vertices = *execute.vertices;
    if (!sets_.contains(&vertices)) {
      sets_[&vertices] =
          lower_vertices(vertices, *module_, [&](Source& source) -> Bag& { return bag_of(source); });
    }
    for (const auto& [set, reads, writes] : sets_[&vertices])
      emit(module_->create_execute(set, reads, writes), vertices.name());
    forget_deferred();
  }

  void add(const Transfer& transfer) {
    const std::size_t stream = stream_for(transfer);
    const auto create = [&](Object& tensor) -> ir::Instr& {
      return module_->create_transfer(stream, tensor);
    };
    if (module_->streams[stream].is_incoming()) {
      write(transfer.view, false, create);
    } else {
      emit(create(read(transfer.view)));
    }
  }

  void add(const Repeat& repeat) {
    ir::Loop& loop = module_->create_loop(repeat.count);
    emit(loop);
    inside(loop.body(), [&] { add(*repeat.body); });
  }

  void add(const While& statement) {
    ir::Loop& loop = module_->create_loop(std::nullopt);
    emit(loop);
    inside(loop.body(), [&] {
      add(*statement.condition);
      emit(module_->create_break(read(statement.predicate), statement.stop_when));
      add(*statement.body);
    });
  }

  void add(const Switch& statement) {
    ir::Switch& branch = module_->create_switch(read(statement.selector), statement.cases);
    emit(branch);
    for (std::size_t i = 0; i < statement.bodies.size(); ++i)
      inside(*branch.blocks()[i], [&] { add(*statement.bodies[i]); });
  }

  void emit(ir::Instr& instr, const std::string& label = {}) {
    instr.label = label;
    block_->append(instr);
  }

  /// Puts `instr` after the last instruction that writes any of its operands.
  void emit_early(ir::Instr& instr, const std::string& label) {
    const ir::Instr* last = nullptr;
    for (const Bag* bag : instr.reads()) {
      for (const ir::Instr* writer : bag->writers()) {
        if (writer->parent() != block_) return emit(instr, label);
        if (last == nullptr || writer->id() > last->id()) last = writer;
      }
    }
    instr.label = label;
    block_->insert(last != nullptr ? last->next() : nullptr, instr);
  }

  std::size_t stream_for(const Transfer& transfer) {
    const ir::Stream wanted{
        transfer.stream, transfer.kind, {transfer.view.source->type.dtype, transfer.view.layout.shape}};
    if (wanted.kind == StreamKind::receive || wanted.kind == StreamKind::send) {
      if (const auto [known, is_new] = fifos_.try_emplace(wanted.name, module_->streams.size()); !is_new) {
        const auto& [name, kind, type] = module_->streams[known->second];
        if (kind != wanted.kind) fail("the stream {:?} is used both to send and to receive", name);
        if (type.dtype != wanted.type.dtype ||
            element_count(type.shape) != element_count(wanted.type.shape)) {
          fail("the stream {:?} carries both {} {} and {} {}", name, type.dtype, type.shape,
               wanted.type.dtype, wanted.type.shape);
        }
        return known->second;
      }
    }
    module_->streams.push_back(wanted);
    return module_->streams.size() - 1;
  }

  // ---- Reading

  /// Deferred views are computed here, unless they have been since anything under them could last change.
  Object& read(const View& view) {
    // Taking the slices of a long concat one by one must not compute all of it for each.
    constexpr std::int64_t kSmallPart = 8;
    if (is_deferred(*view.source) && view.source->is_rearranged() && view.layout.size() > 0 &&
        view.layout.size() <= element_count(view.source->type.shape) / kSmallPart) {
      const auto runs = few_runs_of(view, view.source->operands.size());
      if (runs && std::ranges::none_of(*runs, [](const Run& run) { return is_deferred(*run.source); }))
        return read_runs(view, *runs);
    }
    const auto is_ready = [&](const Source& source) {
      return !is_deferred(source) || lowered_[source.number].epoch >= epoch_;
    };
    visit_operands_first(*view.source, is_ready, [&](const Source& source) {
      const std::vector<Object*> operands = read_operands(source);
      Object& result = module_->create_temporary(source.type.dtype, Layout::row_major(source.type.shape));
      if (source.op != nullptr) {
        emit(module_->create_eval(source.op, operands, {&result}), source.name);
      } else {
        emit(module_->create_copy(*operands[0], result), source.name);
      }
      lowered_[source.number] = {.bag = &result.bag(), .epoch = epoch_};
    });
    return module_->create_object(bag_of(*view.source), view.layout);
  }

  Object& read_runs(const View& view, const std::vector<Run>& runs) {
    std::vector<Object*> parts;
    parts.reserve(runs.size());
    for (const auto& [source, offset, stride, count] : runs) {
      parts.push_back(&module_->create_object(bag_of(*source), {{count}, {stride}, offset}));
    }
    Object* joined = parts[0];
    if (parts.size() > 1) {
      joined = &module_->create_temporary(view.source->type.dtype, Layout::row_major({view.layout.size()}));
      emit(module_->create_eval(std::make_shared<ops::Concat>(0), parts, {joined}), view.source->name);
    }
    return module_->create_object(joined->bag(), joined->layout().reshape(view.layout.shape).value());
  }

  std::vector<Object*> read_operands(const Source& source) {
    std::vector<Object*> operands;
    operands.reserve(source.operands.size());
    for (const View& operand : source.operands) operands.push_back(&read(operand));
    return operands;
  }

  static bool is_deferred(const Source& source) {
    return source.kind == Source::Kind::deferred && !source.value;
  }

  void forget_deferred() { ++epoch_; }

  /// Nothing under a length changes, so it stays computed until its Block ends.
  void compute_lengths_after(const Source* result) {
    for (auto [each, end] = state_->early_scalars.equal_range(result); each != end; ++each) {
      Lowered& lowered = lowered_[each->second->number];
      lowered.epoch = 0;
      read({each->second, {}});
      lowered.epoch = SIZE_MAX;
      lengths_.push_back(&lowered);
    }
  }

  void forget_lengths(std::size_t kept) {
    for (; lengths_.size() > kept; lengths_.pop_back()) lengths_.back()->epoch = 0;
  }

  // ---- Writing

  /// Emits the instruction that `create` makes for a result, and sees that its elements reach `view`.
  template <class Create>
  void write(const View& view, bool through_temporary, const Create& create, const std::string& label = {}) {
    if (!through_temporary && view.source->kind != Source::Kind::deferred && view.layout.size() > 0) {
      emit(create(module_->create_object(bag_of(*view.source), view.layout)), label);
    } else {
      Object& dense =
          module_->create_temporary(view.source->type.dtype, Layout::row_major(view.layout.shape));
      emit(create(dense), label);
      scatter(dense, view);
    }
    forget_deferred();
  }

  void scatter(Object& dense, const View& view) {
    if (view.source->kind != Source::Kind::deferred && view.layout.size() > 0) {
      return emit(module_->create_copy(dense, module_->create_object(bag_of(*view.source), view.layout)));
    }
    // A long run is worth a copy of its own. Short runs are moved by one table of positions for each Bag.
    constexpr std::int64_t kLongRun = 64;
    std::unordered_map<const Source*, ir::Shuffle*> shuffles;
    std::int64_t position = 0;
    for (const auto& [source, offset, stride, count] : runs_of(view)) {
      Bag& bag = bag_of(*source);
      if (count >= kLongRun) {
        emit(module_->create_copy(module_->create_object(dense.bag(), {{count}, {1}, position}),
                                  module_->create_object(bag, {{count}, {stride}, offset})));
      } else {
        ir::Shuffle*& shuffle = shuffles[source];
        if (shuffle == nullptr) {
          emit(*(shuffle = &module_->create_shuffle()));
          shuffle->set_from(&dense.bag());
          shuffle->set_into(&bag);
        }
        for (std::int64_t i = 0; i < count; ++i)
          shuffle->moves.push_back({position + i, offset + i * stride});
      }
      position += count;
    }
  }

  // ---- Storage

  Object& whole(Source& source) {
    return module_->create_object(bag_of(source), Layout::row_major(source.type.shape));
  }

  Bag& bag_of(Source& source) {
    Bag*& bag = lowered_[source.number].bag;
    if (bag != nullptr) return *bag;
    const Bag::Kind kind = source.kind == Source::Kind::input ? Bag::Kind::input : Bag::Kind::state;
    bag = source.value ? &module_->create_constant(*source.value)
                       : &module_->create_bag(kind, source.type.dtype, element_count(source.type.shape));
    bag->is_variable = source.kind == Source::Kind::variable;
    bag->is_external = source.is_external;
    for (const auto& [begin, placement] : source.placements) bag->placements.push_back(placement);
    if (bag->is_variable || !bag->placements.empty())
      bag->name = source.name.empty() ? fmt::format("#{}", source.number) : source.name;
    return *bag;
  }

  struct Lowered {
    Bag* bag = nullptr;
    bool is_computed = false;
    std::size_t epoch = 0;  ///< The epoch in which a deferred view was last computed.
  };

  State* state_;
  ir::Module* module_;
  ir::Block* block_ = nullptr;
  std::vector<Lowered> lowered_;  // indexed by Source::number
  std::size_t epoch_ = 0;
  std::vector<Lowered*> lengths_;            // that the open Blocks have computed
  std::vector<const View*> output_lengths_;  // of each open axis of each output
  std::unordered_map<const Vertices*, std::vector<LoweredVertices>> sets_;
  std::unordered_map<std::string, std::size_t> fifos_;
};

}  // namespace
}  // namespace plait::graph

namespace plait::ir {

std::vector<Tensor> append_op(Program& program, const std::shared_ptr<const Op>& op,
                              const std::vector<Tensor>& operands) {
  if (op == nullptr || operands.empty()) fail("append_op needs an op and at least one operand");
  return graph::apply_all(program, op, operands);
}

std::unique_ptr<Module> lower(const Graph& graph, const std::vector<Program>& programs) {
  using graph::Access;
  if (programs.empty()) fail("an Engine needs at least one Program");
  auto module = std::make_unique<Module>();
  graph::Lowering lowering(*Access::state(graph), *module);
  for (const Program& program : programs) {
    if (Access::state(program) != nullptr && Access::state(program) != Access::state(graph)) {
      fail("the Program works on the tensors of another Graph");
    }
    lowering.add_program(*Access::statements(program));
  }
  lowering.add_host_programs();
  lowering.check_results();
  lowering.drop_checks_of_read_statuses();
  return module;
}

std::unique_ptr<Module> lower(const Graph& graph, const Program& program) {
  return lower(graph, std::vector{program});
}

}  // namespace plait::ir

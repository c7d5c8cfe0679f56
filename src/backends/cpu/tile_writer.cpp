// Compiling an expression to a TileProgram: the phases, then where each value lives, then the moves'
// operands.
#include "backends/cpu/tile_program.hpp"
#include "kernels/integer_fold.hpp"

namespace plait::cpu {
namespace {

using ops::Elementwise;
using ops::Function;

/// Shorter rows are joined up by copies. Somewhat longer ones are too, if only a row that repeats is copied.
constexpr std::int64_t kShortRow = 32;
constexpr std::int64_t kShortRepeatedRow = 128;
/// Tensors of up to this size stay in the caches, where prefetching would only be in the way.
constexpr std::int64_t kCachedBytes = 6 << 20;
/// The odd cache lines keep buffers out of each other's cache sets.
constexpr std::size_t kBufferGap = 5 * kAlignment;

/// The move for a function whose first argument is in the accumulator.
std::optional<Move::Kind> move_for(const Elementwise::Node& node) {
  using enum Move::Kind;
  if (!is_wide_float(node.dtype)) return std::nullopt;
  switch (node.function) {
    case Function::add: return add;
    case Function::sub: return subtract;
    case Function::mul: return multiply;
    case Function::div: return divide;
    case Function::minimum: return minimum;
    case Function::maximum: return maximum;
    case Function::neg: return negate;
    case Function::abs: return abs;
    case Function::sqrt: return sqrt;
    case Function::round: return round;
    default: return std::nullopt;
  }
}

/// The same for its second argument. For min and max, the order decides the sign of a zero.
std::optional<Move::Kind> reversed(Move::Kind kind) {
  using enum Move::Kind;
  if (kind == add || kind == multiply) return kind;
  if (kind == subtract) return subtract_from;
  if (kind == divide) return divide_into;
  return std::nullopt;
}

template <class T>
auto float_fold(ops::Reduce::Kind kind, bool reduces_rows) {
  return [=, kernels = pick<T>(reduce_kernels(kind))](Rows<const std::byte> terms, std::byte* totals,
                                                      std::int64_t rows, std::int64_t columns,
                                                      std::byte* /*scratch*/) {
    const Rows<const T> from{reinterpret_cast<const T*>(terms.data), terms.pitch};
    if (reduces_rows) return kernels.across_rows(from, reinterpret_cast<T*>(totals), rows, columns);
    kernels.along_rows(from, reinterpret_cast<T*>(totals), 1, rows, columns);
  };
}

auto integer_fold(FoldKernel kernel) {
  return [=](Rows<const std::byte> terms, std::byte* totals, std::int64_t rows, std::int64_t columns,
             std::byte* /*scratch*/) { kernel(terms, totals, rows, columns); };
}

/// For any type: a copy of the tile is folded in half until one term is left.
auto halving_fold(const MapCall& combine, DType dtype, bool reduces_rows) {
  return [=, bytes = static_cast<std::int64_t>(size_of(dtype)), copy = copy_kernel(size_of(dtype))](
             Rows<const std::byte> terms, std::byte* totals, std::int64_t rows, std::int64_t columns,
             std::byte* scratch) {
    copy({terms.data, terms.pitch, 1}, {scratch, columns, 1}, rows, columns);
    for (std::int64_t left = reduces_rows ? rows : columns; left > 1; left -= left / 2) {
      const std::int64_t half = left / 2;
      const std::array<Rows<const std::byte>, 2> halves = {
          {{scratch, columns}, {scratch + (left - half) * (reduces_rows ? columns : 1) * bytes, columns}}};
      combine({scratch, columns}, halves.data(), reduces_rows ? half : rows, reduces_rows ? columns : half);
    }
    copy({scratch, 0, reduces_rows ? 1 : columns}, {totals, 0, 1}, 1, reduces_rows ? columns : rows);
  };
}

}  // namespace

class TileProgram::Writer {
 public:
  Writer(TileProgram& program, const Sweep& sweep)
      : program_(&program),
        sweep_(&sweep),
        op_(sweep.op),
        tiling_(&program.tiling_),
        values_(op_->value_count()) {
    for (int value = 0; value < op_->value_count(); ++value)
      values_[value].dtype =
          value < op_->argument_count() ? sweep.tensors[value].dtype : node_of(value).dtype;
    program.is_joined_ = should_join();
    program.homes_.resize(values_.size());
    for (int value = op_->argument_count(); value < op_->value_count(); ++value) compute(value);
    for (std::size_t result = 0; result < op_->results().size(); ++result) deliver(result);
    for (int value = op_->first_loaded(); value < op_->argument_count(); ++value) house_operand(value);
    house_nodes();
    finish_chains();
  }

 private:
  static constexpr int kNothing = -1;
  /// The reader of what a tile's last copies and folds take.
  static constexpr int kAtEnd = Elementwise::kMaxValues;

  struct Value {
    DType dtype{};
    int phase = kNothing;  // that computes it
    // The last node, and the last phase, that read it from memory.
    int last_reader = kNothing;
    int last_phase = kNothing;
    int reads = 0;
    /// Whether something other than a Chain reads it, and so needs an element for each column.
    bool is_spread = false;
    /// Whether it is computed or read in a tensor, and whether that has one number for each row.
    bool is_bound = false;
    bool is_repeated = false;
    /// The result that a Chain sums it for.
    std::optional<std::size_t> summed_for{};
  };

  const Elementwise::Node& node_of(int value) const { return op_->nodes()[value - op_->argument_count()]; }
  std::size_t tensor_of(std::size_t result) const { return op_->argument_count() + result; }
  TiledTensor tiled(std::size_t tensor) const { return {sweep_->tensors[tensor], *tiling_, tensor + 1}; }
  std::int64_t tile_size() const { return tiling_->rows() * tiling_->columns(); }
  bool is_total(std::size_t tensor) const {
    return tensor >= tensor_of(0) && op_->results()[tensor - tensor_of(0)].reduction;
  }

  bool should_join() const {
    if (tiling_->rows() == 1 || !tiling_->has_whole_rows() || tiling_->columns() >= kShortRepeatedRow)
      return false;
    for (std::size_t i = 0; i < sweep_->tensors.size() && tiling_->columns() >= kShortRow; ++i) {
      if (!is_total(i) && tiled(i).row_stride != 0 && tiled(i).row_stride != tiling_->columns()) return false;
    }
    return true;
  }

  bool suits_kernels(const TiledTensor& tensor) const {
    return tensor.column_stride == 1 && (!program_->is_joined_ || tensor.row_stride == tiling_->columns());
  }

  std::size_t take_local(std::size_t bytes) {
    return std::exchange(program_->local_bytes_, program_->local_bytes_ + align(bytes));
  }

  std::size_t take_buffer(std::int64_t elements, DType dtype) {
    program_->has_buffers_ = true;
    return take_local(elements * size_of(dtype) + kBufferGap);
  }

  // ---- Phases

  void note_read(int value, int reader) {
    ++values_[value].reads;
    values_[value].last_reader = reader;
    values_[value].last_phase = reader == kAtEnd ? kAtEnd : static_cast<int>(program_->phases_.size()) - 1;
  }

  void add_move(Move::Kind kind, int value) {
    program_->phases_.back().chain.moves.push_back({kind, false, static_cast<std::uint8_t>(value)});
  }

  void compute(int value) {
    const Elementwise::Node& node = node_of(value);
    const std::optional<Move::Kind> move = move_for(node);
    if (move && (held_ == kNothing || values_[held_].dtype != node.dtype)) {
      program_->phases_.push_back({.kernel = chain_kernel(node.dtype)});
      held_ = kNothing;
    }
    if (move) {
      add_to_chain(value, *move);
    } else {
      add_call(value);
    }
    values_[value].phase = static_cast<int>(program_->phases_.size()) - 1;
  }

  void add_to_chain(int value, Move::Kind move) {
    const std::span<const int> arguments = node_of(value).used_arguments();
    const auto read = [&](Move::Kind kind, int argument) {
      add_move(kind, argument);
      note_read(argument, value);
    };
    if (held_ != arguments.front() && held_ == arguments.back() && reversed(move)) {
      read(*reversed(move), arguments.front());
    } else {
      if (held_ != arguments.front()) read(Move::Kind::load, arguments.front());
      if (arguments.size() == 1) {
        add_move(move, 0);
      } else if (move == Move::Kind::multiply && arguments[0] == arguments[1]) {
        add_move(Move::Kind::square, 0);
      } else {
        read(move, arguments.back());
      }
    }
    add_move(Move::Kind::store, held_ = value);  // dropped again unless something reads it
    sum_if_wanted(value);
  }

  void sum_if_wanted(int value) {
    const auto sums_it = [&](const Elementwise::Result& result) {
      return result.value == value && result.reduction == ops::Reduce::Kind::sum;
    };
    const auto result = std::ranges::find_if(op_->results(), sums_it);
    if (result == op_->results().end() || program_->is_joined_) return;
    values_[value].summed_for = result - op_->results().begin();
    const int part = op_->value_count() + static_cast<int>(*values_[value].summed_for);
    if (tiling_->reduces_rows()) return add_move(Move::Kind::accumulate, part);
    std::vector<int>& totals = program_->phases_.back().chain.totals;
    add_move(Move::Kind::sum, static_cast<int>(totals.size()));
    totals.push_back(part);
  }

  void add_call(int value) {
    Elementwise::Node node = node_of(value);
    std::fill(node.arguments.begin() + arity(node.function), node.arguments.end(), 0);
    program_->phases_.push_back({.node = node, .value = value});
    std::vector<DType> dtypes;
    for (const int argument : node.used_arguments()) {
      dtypes.push_back(values_[argument].dtype);
      values_[argument].is_spread = true;
      note_read(argument, value);
    }
    program_->phases_.back().call = MapCall(node.function, dtypes, node.dtype);
    held_ = kNothing;
  }

  // ---- Results

  void bind(int value, const TiledTensor& tensor) {
    values_[value].is_bound = true;
    values_[value].is_repeated = tensor.column_stride == 0;
    program_->bindings_.push_back({value, tensor});
    program_->homes_[value] = {0, tensor.row_stride, tensor.column_stride == 0 ? 0 : -1};
  }

  void deliver(std::size_t result) {
    const auto& [value, reduction] = op_->results()[result];
    Value& source = values_[value];
    const TiledTensor tensor = tiled(tensor_of(result));
    const bool is_computed = value >= op_->argument_count() || value < op_->first_loaded();
    if (reduction) {
      add_reduction(result, *reduction);
      if (source.summed_for == result) return;
    } else if (is_computed && !source.is_bound && suits_kernels(tensor)) {
      writes_.emplace_back(tensor.origin, value);
      return bind(value, tensor);
    } else {
      writes_.emplace_back(tensor.origin, kAtEnd - 1);
      program_->stores_.push_back({value, tensor, copy_kernel(tensor.element_bytes)});
    }
    source.is_spread = true;
    note_read(value, kAtEnd);
  }

  void add_reduction(std::size_t result, ops::Reduce::Kind kind) {
    const int value = op_->results()[result].value;
    const DType dtype = values_[value].dtype;
    const bool reduces_rows = tiling_->reduces_rows();
    const MapCall combine(ops::combiner_of(kind, dtype), std::array{dtype, dtype}, dtype);
    Fold fold;
    if (const FoldKernel kernel = reduces_rows ? nullptr : integer_fold_kernel(kind, dtype)) {
      fold = integer_fold(kernel);
    } else if (!is_wide_float(dtype)) {
      fold = halving_fold(combine, dtype, reduces_rows);
      program_->fold_scratch_ = take_buffer(tile_size(), DType::int64);
    } else if (values_[value].summed_for != result) {
      ops::visit_wide_float(dtype, [&]<class T>() { fold = float_fold<T>(kind, reduces_rows); });
    }
    const std::size_t bytes = align((reduces_rows ? tiling_->columns() : tiling_->rows()) * size_of(dtype));
    program_->reductions_.push_back({value, op_->value_count() + static_cast<int>(result),
                                     take_local(2 * bytes), bytes, fold, combine, tiled(tensor_of(result)),
                                     sweep_->total_strides[result], copy_kernel(size_of(dtype))});
  }

  // ---- Homes

  void house_operand(int value) {
    const TiledTensor tensor = tiled(value);
    // A result may have the operand's memory, and be written before the operand's last use.
    bool is_spoilt = false;
    for (const auto& [address, writer] : writes_) {
      if (address != tensor.origin) continue;
      works_in_place_ = true;
      is_spoilt = is_spoilt || writer < values_[value].last_reader;
    }
    const bool is_number = tensor.column_stride == 0 && !values_[value].is_spread &&
                           (!program_->is_joined_ || tensor.row_stride == 0);
    if (!is_spoilt && (is_number || suits_kernels(tensor))) return bind(value, tensor);
    const bool is_one_row = tensor.row_stride == 0 && !program_->is_joined_;
    program_->homes_[value] = {
        take_buffer(is_one_row ? tiling_->columns() : tile_size(), values_[value].dtype),
        is_one_row ? 0 : tiling_->columns(), -1};
    program_->loads_.push_back({value, tensor, copy_kernel(tensor.element_bytes), is_one_row});
  }

  /// A buffer serves again once the phase that last reads it is over, so that few are needed.
  void house_nodes() {
    struct Buffer {
      std::size_t offset;
      std::size_t element_bytes;
      int last_phase;
    };
    std::vector<Buffer> buffers;
    for (int value = 0; value < op_->value_count(); ++value) {
      const Value& facts = values_[value];
      if (facts.is_bound || (value >= op_->first_loaded() && value < op_->argument_count())) continue;
      if (facts.phase != kNothing && program_->phases_[facts.phase].kernel != nullptr &&
          facts.last_phase <= facts.phase) {
        if (facts.last_phase == facts.phase) program_->homes_[value] = {take_local(Chain::kSpillBytes), 0, 0};
        continue;
      }
      auto buffer = std::ranges::find_if(buffers, [&](const Buffer& each) {
        return each.last_phase < facts.phase && each.element_bytes >= size_of(facts.dtype);
      });
      if (buffer == buffers.end())
        buffer = buffers.insert(buffer, {take_buffer(tile_size(), facts.dtype), size_of(facts.dtype), 0});
      buffer->last_phase = std::max(facts.last_phase, facts.phase);
      program_->homes_[value] = {buffer->offset, tiling_->columns(), -1};
    }
  }

  /// For each Bag that is streamed through, the value that lies furthest ahead in it; if they are too large
  /// for the cache together.
  std::vector<int> values_to_fetch() const {
    std::vector<const Binding*> leaders;
    const auto tensor_of = [&](const Binding* binding) -> const Placed& {
      return sweep_->tensors[binding->tensor.slot - 1];
    };
    std::int64_t bytes = 0;
    for (const Binding& binding : program_->bindings_) {
      const Placed& tensor = tensor_of(&binding);
      if (ops::distinct_size(tensor.layout) < tensor.layout.size() || binding.value < op_->first_loaded())
        continue;
      const auto leader = std::ranges::find_if(
          leaders, [&](const Binding* other) { return tensor_of(other).base == tensor.base; });
      if (leader == leaders.end()) {
        leaders.push_back(&binding);
        bytes += tensor.layout.size() * binding.tensor.element_bytes;
      } else if (tensor.layout.offset > tensor_of(*leader).layout.offset) {
        *leader = &binding;
      }
    }
    std::vector<int> values;
    for (const Binding* leader : leaders) {
      if (bytes > kCachedBytes) values.push_back(leader->value);
    }
    return values;
  }

  /// A sum of products then stays in the accumulator, and takes one move for each term in place of four.
  void merge_products(std::vector<Move>& moves) const {
    using enum Move::Kind;
    for (std::size_t i = 0; i + 3 < moves.size(); ++i) {
      const Move total = moves[i];
      const Move sum = moves[i + 3];
      Move first = moves[i + 1];
      Move second =
          moves[i + 2].kind == square ? Move{multiply, first.is_repeated, first.value} : moves[i + 2];
      if (total.kind != store || first.kind != load || second.kind != multiply ||
          (sum.kind != add && sum.kind != subtract_from) || sum.value != total.value)
        continue;
      if (first.is_repeated) std::swap(first, second);
      if (first.is_repeated) continue;
      const auto place = moves.begin() + static_cast<std::ptrdiff_t>(i);
      place[3] = {sum.kind == add ? add_product : subtract_product, second.is_repeated, first.value,
                  second.value};
      const Value& facts = values_[total.value];
      const bool is_kept = facts.is_bound || facts.reads > 1;
      moves.erase(is_kept ? place + 1 : place, place + 3);
    }
  }

  void finish_chains() {
    std::vector<int> unfetched = values_to_fetch();
    for (Phase& phase : program_->phases_) {
      std::vector<Move>& moves = phase.chain.moves;
      std::erase_if(moves, [&](const Move& move) {
        return move.kind == Move::Kind::store && !values_[move.value].is_bound &&
               values_[move.value].last_phase == kNothing;
      });
      std::vector<Move> fetches;
      for (Move& move : moves) {
        if (move.kind > Move::Kind::maximum && move.kind != Move::Kind::store) continue;
        move.is_repeated = values_[move.value].is_repeated;
        if (std::erase(unfetched, move.value) > 0) fetches.push_back({Move::Kind::fetch, false, move.value});
      }
      merge_products(moves);
      moves.insert(moves.begin(), fetches.begin(), fetches.end());
      phase.chain.may_repeat = !works_in_place_ && std::ranges::none_of(moves, [](const Move& move) {
        return move.kind >= Move::Kind::sum;
      });
    }
  }

  TileProgram* program_;
  const Sweep* sweep_;
  const Elementwise* op_;
  const Tiling* tiling_;
  std::vector<Value> values_;
  int held_ = kNothing;
  /// Where each stored result lies, and the node at which it is written.
  std::vector<std::pair<Address, int>> writes_;
  bool works_in_place_ = false;
};

TileProgram::TileProgram(const Sweep& sweep, Tiling tiling)
    : tiling_(std::move(tiling)), tiles_in_total_(sweep.tiles_in_total), product_(sweep.product) {
  const Writer writer(*this, sweep);
}

}  // namespace plait::cpu

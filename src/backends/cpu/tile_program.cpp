// Running a TileProgram. tile_writer.cpp makes one.
#include "backends/cpu/tile_program.hpp"

namespace plait::cpu {

MapCall::MapCall(ops::Function function, std::span<const DType> arguments, DType result)
    : kernel_(function == ops::Function::cast ? cast_kernel(arguments.back(), result)
                                              : map_kernel(function, arguments.back())),
      loop_(ops::element_loop(function, arguments.back(), result)) {
  if (kernel_ != nullptr) return;
  for (const DType dtype : arguments) element_bytes_.push_back(static_cast<std::int64_t>(size_of(dtype)));
  element_bytes_.push_back(static_cast<std::int64_t>(size_of(result)));
}

void MapCall::operator()(Rows<std::byte> into, const Rows<const std::byte>* arguments, std::int64_t rows,
                         std::int64_t columns) const {
  if (kernel_ != nullptr) return kernel_(into, arguments, rows, columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::array<const void*, 3> starts{};
    for (std::size_t i = 0; i + 1 < element_bytes_.size(); ++i)
      starts[i] = arguments[i].at(row * element_bytes_[i]);
    loop_(into.at(row * element_bytes_.back()), starts.data(), columns);
  }
}

/// Its arrays are left uninitialised, since clearing them would take as long as a small tensor does.
class TileProgram::Task {
 public:
  Task(const TileProgram& program, const Frame& frame, const Tiling::Extents& extents, std::int64_t first)
      : program_(&program), frame_(&frame), index_(first) {
    for (std::size_t i = 0; const Home& home : program.homes_)
      places_[i++] = {frame.local() + home.offset, home.pitch, home.mask};
    if (program.reductions_.empty()) return;
    length_ = program.tiling_.tiles_along_reduced(extents);
    along_ = first % length_;
    total_ = along_ / program.tiles_in_total_;
  }

  void run(const Tiling::Tile& tile) {
    for (const auto& [value, tensor] : program_->bindings_)
      places_[value].data = tensor.in<std::byte>(*frame_, tile).data;
    load(tile);
    if (program_->product_) program_->product_(*frame_, index_++, places_[0].data);
    for (const Reduction& each : program_->reductions_)
      places_[each.part] = {frame_->local() + each.totals + (summed_ > 0 ? each.bytes : 0), 0, -1};
    const bool is_joined = program_->is_joined_;
    compute(is_joined ? 1 : tile.rows, is_joined ? tile.rows * tile.columns : tile.columns);
    if (!program_->reductions_.empty()) reduce(tile);
    for (const Transfer& each : program_->stores_) {
      const Place& place = places_[each.value];
      each.copy({place.data, place.pitch, 1}, each.tensor.in<std::byte>(*frame_, tile), tile.rows,
                tile.columns);
    }
  }

 private:
  Rows<const std::byte> rows_of(int value) const { return {places_[value].data, places_[value].pitch}; }

  /// A broadcast operand often has the same tile as last time.
  void load(const Tiling::Tile& tile) {
    const bool is_as_large = tile.rows == last_rows_ && tile.columns == last_columns_;
    last_rows_ = tile.rows;
    last_columns_ = tile.columns;
    for (const Transfer& each : program_->loads_) {
      const std::int64_t offset = tile.offsets[each.tensor.slot];
      if (is_as_large && offset == last_offsets_[each.value]) continue;
      last_offsets_[each.value] = offset;
      const Place& place = places_[each.value];
      each.copy(each.tensor.in<const std::byte>(*frame_, tile), {place.data, place.pitch, 1},
                each.is_one_row ? 1 : tile.rows, tile.columns);
    }
  }

  void compute(std::int64_t rows, std::int64_t columns) const {
    for (const Phase& phase : program_->phases_) {
      if (phase.kernel != nullptr) {
        phase.kernel(phase.chain, places_.data(), rows, columns);
        continue;
      }
      const auto [a, b, c] = phase.node.arguments;
      const Place& into = places_[phase.value];
      phase.call({into.data, into.pitch}, std::array{rows_of(a), rows_of(b), rows_of(c)}.data(), rows,
                 columns);
    }
  }

  void reduce(const Tiling::Tile& tile) {
    const bool reduces_rows = program_->tiling_.reduces_rows();
    const std::int64_t count = reduces_rows ? tile.columns : tile.rows;
    const bool ends_line = ++along_ == length_;
    const bool ends_total = ++summed_ == program_->tiles_in_total_ || ends_line;
    for (const Reduction& each : program_->reductions_) {
      std::byte* const totals = frame_->local() + each.totals;
      std::byte* const part = places_[each.part].data;
      if (each.fold)
        each.fold(rows_of(each.value), part, tile.rows, tile.columns,
                  frame_->local() + program_->fold_scratch_);
      if (summed_ > 1)
        each.combine({totals}, std::array<Rows<const std::byte>, 2>{{{totals}, {part}}}.data(), 1, count);
      if (!ends_total) continue;
      const Strided<std::byte> into = each.tensor.in<std::byte>(*frame_, tile, total_ * each.stride);
      each.copy({totals, 0, 1}, {into.data, 0, reduces_rows ? into.column_stride : into.row_stride}, 1,
                count);
    }
    if (!ends_total) return;
    summed_ = 0;
    ++total_;
    if (ends_line) along_ = total_ = 0;
  }

  const TileProgram* program_;
  const Frame* frame_;
  std::array<Place, ops::Elementwise::kMaxValues + ops::Elementwise::kMaxTensors> places_;
  std::array<std::int64_t, ops::Elementwise::kMaxTensors> last_offsets_;
  std::int64_t last_rows_ = 0;
  std::int64_t last_columns_ = 0;
  std::int64_t index_;  // of the product's next block
  // In tiles: the reduced axis, the position along it, and how many are in the current total.
  std::int64_t length_ = 0;
  std::int64_t along_ = 0;
  std::int64_t summed_ = 0;
  std::int64_t total_ = 0;  // its number in the line
};

void TileProgram::run(const Frame& frame, Range tiles) const {
  const Tiling::Extents extents = tiling_.extents(frame);
  Task task(*this, frame, extents, tiles.begin);
  tiling_.for_each(extents, tiles, [&](const Tiling::Tile& tile) { task.run(tile); });
}

void TileProgram::run(const Frame& frame, const Tiling::Tile& block) const {
  Task task(*this, frame, tiling_.capacities(), 0);
  tiling_.for_each(block, [&](const Tiling::Tile& tile) { task.run(tile); });
}

}  // namespace plait::cpu

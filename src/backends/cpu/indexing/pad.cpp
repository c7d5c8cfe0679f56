// Padding in one pass. Each matrix of the result's two innermost axes is made of a few blocks, and each
// block is one strided copy.
#include "ops/pad.hpp"

#include "backends/cpu/families.hpp"

namespace plait::cpu {
namespace {

/// A task takes about this many elements at a time, so that a margin finds its source still in the cache.
constexpr std::int64_t kPadPiece = 8192;

class Padder {
 public:
  Padder(const ir::Instr& instr, const ops::Pad& op, PlanBuilder& builder)
      : op_(op),
        from_(builder.place(instr.operand(0))),
        into_(builder.place(instr.result())),
        fill_(op.mode() == ops::Pad::Mode::constant ? builder.place(instr.operand(1)).origin() : Address()),
        copy_(copy_kernel(size_of(into_.dtype))),
        order_(order_ending_in(into_.layout)) {
    columns_ = take_innermost(kPadPiece);
    rows_ = take_innermost(ceil_div(kPadPiece, std::min(columns_.length, kPadPiece)));
    for (const int axis : order_) matrices_ *= into_.layout.shape[axis];
  }

  std::int64_t pieces() const { return matrices_ * rows_.pieces * columns_.pieces; }
  double cycles_per_piece() const {
    return 100 + static_cast<double>(into_.layout.size()) / static_cast<double>(4 * pieces());
  }

  void run(const Frame& frame, std::int64_t piece) const {
    const Range columns = part_of(columns_.length, columns_.pieces, piece % columns_.pieces);
    piece /= columns_.pieces;
    const Range rows = part_of(rows_.length, rows_.pieces, piece % rows_.pieces);
    piece /= rows_.pieces;
    std::int64_t source = 0;
    std::int64_t target = 0;
    bool is_margin = false;
    for (auto axis = order_.rbegin(); axis != order_.rend(); piece /= into_.layout.shape[*axis++]) {
      const std::int64_t position = piece % into_.layout.shape[*axis];
      const std::int64_t at = op_.run_at(*axis, position, from_.layout.shape[*axis]).source;
      is_margin = is_margin || at < 0;
      source += at * from_.layout.strides[*axis];
      target += position * into_.layout.strides[*axis];
    }

    const auto bytes = static_cast<std::int64_t>(size_of(into_.dtype));
    for_each_run(rows_, rows, [&](std::int64_t y, const ops::Pad::Run& down) {
      for_each_run(columns_, columns, [&](std::int64_t x, const ops::Pad::Run& across) {
        Strided<const std::byte> block{frame.at(fill_), 0, 0};
        if (!is_margin && down.source >= 0 && across.source >= 0) {
          const std::int64_t first =
              source + down.source * rows_.from_stride + across.source * columns_.from_stride;
          block = {frame.at(from_.origin()) + first * bytes, down.step * rows_.from_stride,
                   across.step * columns_.from_stride};
        }
        std::byte* corner =
            frame.at(into_.origin()) + (target + y * rows_.into_stride + x * columns_.into_stride) * bytes;
        copy_(block, {corner, rows_.into_stride, columns_.into_stride}, down.length, across.length);
      });
    });
  }

 private:
  struct Side {
    int axis = -1;  // for a tensor that has no more axes
    std::int64_t length = 1;
    std::int64_t pieces = 1;
    std::int64_t from_stride = 0;
    std::int64_t into_stride = 0;
  };

  Side take_innermost(std::int64_t most_in_piece) {
    if (order_.empty()) return {};
    const int axis = order_.back();
    order_.pop_back();
    const std::int64_t length = into_.layout.shape[axis];
    return {axis, length, ceil_div(length, most_in_piece), from_.layout.strides[axis],
            into_.layout.strides[axis]};
  }

  template <class Visit>
  void for_each_run(const Side& side, Range range, const Visit& visit) const {
    for (std::int64_t position = range.begin; position < range.end;) {
      ops::Pad::Run run = side.axis < 0 ? ops::Pad::Run{0, 0, 1}
                                        : op_.run_at(side.axis, position, from_.layout.shape[side.axis]);
      run.length = std::min(run.length, range.end - position);
      visit(position, run);
      position += run.length;
    }
  }

  ops::Pad op_;
  Placed from_;
  Placed into_;
  Address fill_;
  CopyKernel copy_;
  std::vector<int> order_;  // of the axes that count the matrices
  std::int64_t matrices_ = 1;
  Side rows_;
  Side columns_;
};

}  // namespace

bool lower_pad(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Pad>(instr);
  if (op == nullptr) return false;
  const Padder padder(instr, *op, builder);
  add_split_step(builder, {"pad"}, padder.pieces(), padder.cycles_per_piece(),
                 [padder](const Frame& frame, Range pieces) {
                   for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece)
                     padder.run(frame, piece);
                 });
  return true;
}

}  // namespace plait::cpu

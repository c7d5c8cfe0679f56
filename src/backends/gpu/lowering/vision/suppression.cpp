// Non-maximum suppression, and the selection of detections. kernels/suppression.cl has the method.
#include "ops/vision/suppression.hpp"

#include <array>

#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "ops/vision/detection.hpp"

namespace plait::gpu {
namespace {

struct Contest {
  bool detects;
  Placed boxes;   ///< [images, classes, length, 4]
  Placed scores;  ///< [images, classes, length]
  // Scalars on the device.
  Pointer most_winners;
  Pointer most_overlap;
  Pointer least_score;
  /// The most candidates and winners that a line can have.
  std::int64_t kept;
  std::int64_t room;
  bool has_threshold = true;
  bool is_centred = false;
  std::int64_t background = -1;
  float decay = 1;
};

/// Adds the steps that find the winners of each line, and then those that list them in either op's form.
class Suppressor {
 public:
  Suppressor(const Contest& contest, Lowering& gpu)
      : gpu_(&gpu),
        contest_(&contest),
        images_(contest.scores.layout.shape[0]),
        classes_(contest.scores.layout.shape[1]),
        length_(contest.scores.layout.shape[2]),
        lines_(images_ * classes_),
        keys_(gpu.scratch(DType::float32, Layout::row_major({lines_, length_}))),
        sorted_(words(4 * contest.kept)),
        worst_(words(contest.kept)),
        winners_(words(contest.room)),
        progress_(words(3)) {
    sort_boxes();
    play_rounds();
  }

  void list_winners(const Placed& rows, const Placed& row_count) const {
    Kernel listing = about_winners("list_winners");
    pass_matrices(listing, "rows", rows, 0);
    listing.pass("order", order_).pass("row_count", row_count).pass("lines", lines_);
    gpu_->add("list winners", listing.pass("classes", classes_).pass("length", length_).launch(lines_ + 1),
              0);
  }

  void list_detections(const Placed& rows) const {
    const Placed keys =
        gpu_->scratch(DType::float32, Layout::row_major({images_, classes_ * contest_->room}));
    Kernel keying = about_winners("key_winners");
    keying.pass("keys", keys_).pass("order", order_).pass("winning_keys", keys).pass("length", length_);
    add_over("key winners", keying, keys.layout.size());

    Kernel listing = about_winners("list_detections");
    pass_matrices(listing, "rows", rows, 0);
    listing.pass("sorted", sorted_).pass("winning_keys", keys).pass("ranking", add_sort(*gpu_, keys, false));
    listing.pass("classes", classes_)
        .pass("kept", contest_->kept)
        .pass("most", rows.layout.shape[0] / images_);
    gpu_->add("list detections", listing.launch(images_), 0);
  }

 private:
  /// Returns scratch with `count` words for each line.
  Pointer words(std::int64_t count) const { return gpu_->scratch(lines_ * count * sizeof(float)); }

  Kernel kernel(const char* name) const {
    return Kernel("suppression.cl", name)
        .define("DETECTS", contest_->detects ? 1 : 0)
        .reach(lines_ * std::max(length_, contest_->room));
  }
  Kernel about_winners(const char* name) const {
    return kernel(name).pass("winners", winners_).pass("progress", progress_).pass("room", contest_->room);
  }
  void add_over(const char* name, Kernel& each, std::int64_t count) const {
    gpu_->add(name, each.pass("count", count).launch_over(count), 0);
  }

  void sort_boxes() {
    Kernel keying = kernel("key_scores");
    keying.pass("scores", contest_->scores).walk({{"scores", contest_->scores.layout}}, true);
    keying.pass("least_score", contest_->least_score).pass("has_threshold", contest_->has_threshold ? 1 : 0);
    keying.pass("keys", keys_).pass("length", length_).pass("classes", classes_);
    add_over("key scores", keying.pass("background", contest_->background), lines_ * length_);
    order_ = add_sort(*gpu_, keys_, false).origin();

    Kernel lining = kernel("line_up_boxes");
    pass_matrices(lining, "boxes", contest_->boxes, 2);
    lining.pass("keys", keys_).pass("order", order_).pass("sorted", sorted_).pass("worst", worst_);
    lining.pass("length", length_)
        .pass("kept", contest_->kept)
        .fix("is_centred", contest_->is_centred ? 1 : 0);
    add_over("line up boxes", lining, lines_ * contest_->kept);
  }

  /// A line has only one group. So unless the lines fill the device, a long one is cut into rounds, between
  /// which all the device does most of the comparisons.
  void play_rounds() const {
    constexpr std::int64_t kShortestRound = 2 * kGroupSize;
    constexpr std::int64_t kMostRounds = 32;
    const std::int64_t kept = contest_->kept;
    const bool takes_rounds = lines_ < gpu_->groups_to_fill() && contest_->room > kGroupSize;
    const std::int64_t round = std::max(kShortestRound, divide_up(kept, takes_rounds ? kMostRounds : 1));
    for (std::int64_t begin = 0; begin == 0 || begin < kept; begin += round) {
      const auto in_round = [&](const char* name) {
        return about_winners(name)
            .pass("sorted", sorted_)
            .pass("worst", worst_)
            .pass("kept", kept)
            .pass("begin", begin);
      };
      if (begin > 0) {
        Kernel spreading = in_round("spread_winners");
        add_over("spread winners", spreading, lines_ * (kept - begin));
      }
      gpu_->add("pick winners",
                in_round("pick_winners")
                    .pass("end", std::min(begin + round, kept))
                    .pass("most_winners", contest_->most_winners)
                    .pass("most_overlap", contest_->most_overlap)
                    .pass_real("decay", contest_->decay, DType::float32)
                    .launch(lines_),
                begin == 0 ? 1 : 0);
    }
  }

  Lowering* gpu_;
  const Contest* contest_;
  std::int64_t images_;
  std::int64_t classes_;
  std::int64_t length_;
  std::int64_t lines_;
  Placed keys_;
  Pointer order_;
  Pointer sorted_;
  Pointer worst_;
  Pointer winners_;
  Pointer progress_;
};

void lower_onnx_suppression(const ir::Instr& instr, const ops::Suppression::Form& form, Lowering& gpu) {
  const Placed boxes = gpu.place(instr.operand(0));
  const Placed scores = gpu.place(instr.operand(1));
  Layout for_each_class = boxes.layout;
  for_each_class.shape.insert(for_each_class.shape.begin() + 1, scores.layout.shape[1]);
  for_each_class.strides.insert(for_each_class.strides.begin() + 1, 0);
  const auto scalar = [&](std::size_t operand) { return gpu.place(instr.operand(operand)).origin(); };
  const Contest contest{.detects = false,
                        .boxes = boxes.with(for_each_class),
                        .scores = scores,
                        .most_winners = scalar(2),
                        .most_overlap = scalar(3),
                        .least_score = scalar(4),
                        .kept = scores.layout.shape[2],
                        .room = form.capacity,
                        .has_threshold = form.has_threshold,
                        .is_centred = form.is_centred};
  Suppressor(contest, gpu).list_winners(gpu.place(instr.result(0)), gpu.place(instr.result(1)));
}

void lower_detections(const ir::Instr& instr, const ops::SelectDetections::Rules& rules, Lowering& gpu) {
  const Placed rows = gpu.place(instr.result(0));
  if (rows.layout.size() == 0) return;
  const Placed boxes = gpu.place(instr.operand(0));
  const Placed scores = gpu.place(instr.operand(1));
  const std::int64_t kept =
      ops::SelectDetections::at_most(rules.candidates_per_class, scores.layout.shape[1]);
  const std::int64_t room = ops::SelectDetections::at_most(rules.picks_per_image, kept);
  const Pointer thresholds = gpu.table(std::vector{rules.most_overlap, rules.least_score});
  const Contest contest{.detects = true,
                        .boxes = boxes.with(boxes.layout.permute(std::array{0, 2, 1, 3})),
                        .scores = with_last(scores, 1),
                        .most_winners = gpu.table(std::vector{room}),
                        .most_overlap = thresholds,
                        .least_score = thresholds + sizeof(float),
                        .kept = kept,
                        .room = room,
                        .background = rules.background,
                        .decay = rules.decay};
  Suppressor(contest, gpu).list_detections(rows);
}

}  // namespace

bool lower_suppression(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* suppression = ops::op_of<ops::Suppression>(instr)) {
    lower_onnx_suppression(instr, suppression->form(), gpu);
  } else if (const auto* selection = ops::op_of<ops::SelectDetections>(instr)) {
    lower_detections(instr, selection->rules(), gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu

// Greedy non-maximum suppression, for ops::Suppression and, with DETECTS, ops::SelectDetections. A line is one
// class of one image. Its boxes are sorted, and each keeps its worst overlap with the winners so far.
#include "teams.cl"

typedef struct {
  f32 left, top, right, bottom;
} Box;

// How far a line has got.
typedef struct {
  i32 winners, earlier_winners;  // now, and before the last round
  f32 threshold;
} Progress;

// These treat NaN as std::min and std::max do.
FUNCTION f32 lesser(f32 a, f32 b) { return b < a ? b : a; }
FUNCTION f32 greater(f32 a, f32 b) { return a < b ? b : a; }

// Raises `worst` to the intersection over union. It stays NaN for a box that is no candidate.
FUNCTION f32 with_overlap(f32 worst, Box a, Box b) {
  const f32 width = lesser(a.right, b.right) - greater(a.left, b.left);
  const f32 height = lesser(a.bottom, b.bottom) - greater(a.top, b.top);
  if (width <= 0 || height <= 0) return greater(worst, 0);
  const f32 areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
  const f32 overlap = width * height / (areas - width * height);
  return greater(worst, isnan(overlap) ? (DETECTS ? INF : 0) : overlap);
}

// An ascending sort of the keys puts the best first, and last those that are no candidates.
KERNEL void key_scores(GLOBAL const f32* scores, GLOBAL const f32* least_score, GLOBAL f32* keys, idx count, idx length,
                       idx classes, idx background, idx has_threshold) {
  if (ITEM >= count) return;
  const f32 score = scores[scores_at(ITEM)];
  const bool passes = ITEM / length % classes != background && (!has_threshold || score > *least_score);
  keys[ITEM] = passes ? -score : NOT_A_NUMBER;
}

// Copies the best `kept` boxes of each line.
KERNEL void line_up_boxes(GLOBAL const f32* boxes, GLOBAL const f32* keys, GLOBAL const i64* order, GLOBAL Box* sorted,
                          GLOBAL f32* worst, idx count, idx length, idx kept, idx is_centred) {
  if (ITEM >= count) return;
  const idx line = ITEM / kept;
  const idx box = (idx)order[line * length + ITEM % kept];
  const f32 a = boxes_element(line, box, 0), b = boxes_element(line, box, 1);
  const f32 c = boxes_element(line, box, 2), d = boxes_element(line, box, 3);
  const Box given = {a, b, c, d};
  const Box centred = {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  const Box cornered = {lesser(a, c), lesser(b, d), greater(a, c), greater(b, d)};
  if (DETECTS) sorted[ITEM] = given;
  else if (is_centred) sorted[ITEM] = centred;
  else sorted[ITEM] = cornered;
  worst[ITEM] = isnan(keys[line * length + box]) ? NOT_A_NUMBER : -INF;
}

// A round: a group decides the boxes [begin, end) of a line, a tile at a time. `winners` are places in `sorted`.
KERNEL void pick_winners(GLOBAL const Box* sorted, GLOBAL const f32* worst, GLOBAL i32* winners, GLOBAL Progress* progress,
                         GLOBAL const i64* most_winners, GLOBAL const f32* most_overlap, f32 decay, idx kept, idx room,
                         idx begin, idx end) {
  SHARED Box tile[GROUP_SIZE];
  SHARED f32 overlaps[GROUP_SIZE];
  sorted += GROUP * kept;
  worst += GROUP * kept;
  winners += GROUP * room;
  const i64 most = min(*most_winners, (i64)room);
  const i32 earlier = begin == 0 ? 0 : progress[GROUP].winners;
  f32 threshold = begin == 0 ? fmin(*most_overlap, INF) : progress[GROUP].threshold;
  i32 count = earlier;
  for (idx first = begin; first < end && count < most && !isnan(worst[first]); first += GROUP_SIZE) {
    const Box box = sorted[min(first + LANE, end - 1)];
    f32 own = first + LANE < end ? worst[first + LANE] : NOT_A_NUMBER;
    for (i32 i = earlier; i < count; ++i) own = with_overlap(own, box, sorted[winners[i]]);
    tile[LANE] = box;
    for (i32 next = 0; next < GROUP_SIZE && count < most; ++next) {
      overlaps[LANE] = own;
      BARRIER();
      while (next < GROUP_SIZE && !(overlaps[next] <= threshold)) ++next;
      if (next < GROUP_SIZE) {
        own = with_overlap(own, box, tile[next]);
        if (LANE == 0) winners[count] = (i32)first + next;
        ++count;
        if (threshold > 0.5f) threshold *= decay;
      }
      GLOBAL_BARRIER();
    }
  }
  GLOBAL_BARRIER();
  const Progress made = {count, earlier, threshold};
  if (LANE == 0) progress[GROUP] = made;
}

// Between rounds, the whole device holds the boxes from `begin` on against the new winners.
KERNEL void spread_winners(GLOBAL const Box* sorted, GLOBAL f32* worst, GLOBAL const i32* winners,
                           GLOBAL const Progress* progress, idx count, idx kept, idx room, idx begin) {
  if (ITEM >= count) return;
  const idx line = ITEM / (kept - begin);
  const idx place = line * kept + begin + ITEM % (kept - begin);
  const Progress made = progress[line];
  const Box box = sorted[place];
  f32 own = worst[place];
  for (i32 i = made.earlier_winners; i < made.winners && !isnan(own); ++i)
    own = with_overlap(own, box, sorted[line * kept + winners[line * room + i]]);
  worst[place] = own;
}

// A group writes the rows of a line. There is one more group, which writes their number.
KERNEL void list_winners(GLOBAL const i64* order, GLOBAL const i32* winners, GLOBAL const Progress* progress,
                         GLOBAL i64* rows, GLOBAL i64* row_count, idx lines, idx classes, idx length, idx room) {
  SHARED idx sums[GROUP_SIZE];
  idx first = 0;
  for (idx line = LANE; line < GROUP; line += GROUP_SIZE) first += progress[line].winners;
  COMBINE_GROUP(first, ADD, sums)
  if (GROUP == lines && LANE == 0) *row_count = first;
  for (idx i = LANE; GROUP < lines && i < progress[GROUP].winners; i += GROUP_SIZE) {
    rows_element(0, first + i, 0) = GROUP / classes;
    rows_element(0, first + i, 1) = GROUP % classes;
    rows_element(0, first + i, 2) = order[GROUP * length + winners[GROUP * room + i]];
  }
}

KERNEL void key_winners(GLOBAL const f32* keys, GLOBAL const i64* order, GLOBAL const i32* winners,
                        GLOBAL const Progress* progress, GLOBAL f32* winning_keys, idx count, idx length, idx room) {
  if (ITEM >= count) return;
  const idx line = ITEM / room;
  winning_keys[ITEM] = ITEM % room < progress[line].winners
                           ? keys[line * length + (idx)order[line * length + winners[ITEM]]] : NOT_A_NUMBER;
}

// A group writes an image's picks, and a row of zeros at the end for each that it is short of `most`.
KERNEL void list_detections(GLOBAL const Box* sorted, GLOBAL const i32* winners, GLOBAL const Progress* progress,
                            GLOBAL const f32* winning_keys, GLOBAL const i64* ranking, GLOBAL f32* rows, idx classes,
                            idx kept, idx room, idx most) {
  SHARED idx sums[GROUP_SIZE];
  idx earlier = 0, own = 0, all = 0;
  for (idx image = LANE; image < GROUPS; image += GROUP_SIZE) {
    idx picks = 0;
    for (idx label = 0; label < classes; ++label) picks += progress[image * classes + label].winners;
    picks = min(picks, most);
    earlier += image < GROUP ? picks : 0;
    own += image == GROUP ? picks : 0;
    all += picks;
  }
  COMBINE_GROUP(earlier, ADD, sums)
  COMBINE_GROUP(own, ADD, sums)
  COMBINE_GROUP(all, ADD, sums)
  for (idx i = LANE; i < own; i += GROUP_SIZE) {
    const idx winner = GROUP * classes * room + (idx)ranking[GROUP * classes * room + i];
    const Box box = sorted[winner / room * kept + winners[winner]];
    const f32 row[] = {(f32)GROUP, (f32)(winner / room % classes), -winning_keys[winner], box.left, box.top, box.right, box.bottom};
    UNROLL for (i32 column = 0; column < 7; ++column) rows_element(0, earlier + i, column) = row[column];
  }
  for (idx i = LANE; i < 7 * (most - own); i += GROUP_SIZE) rows_element(0, all + GROUP * most - earlier + i / 7, i % 7) = 0;
}

// Approximate minimum degree on the quotient graph (Amestoy, Davis and Duff). An eliminated vertex becomes an
// element, which stands for the clique of its neighbours. The vertices that remain are variables. Pivots are
// chosen by the fill that they would bring (Rothberg and Eisenstat), which saves about a
// quarter of the factorisation's work over choosing by degree.
//
// Early pivots hardly affect distant ones. So a mesh is cut into bands, in which threads take those at once.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/interruption.hpp"
#include "base/raw_vector.hpp"
#include "sparse/ordering/orders.hpp"
#include "sparse/ordering/score_queue.hpp"

namespace plait::sparse {
namespace {

struct Node {
  /// A variable lists its elements and then its variables. An element lists its variables.
  std::int64_t start;
  /// Zero in an element that another has absorbed. See `measure_elements`.
  std::int64_t mark;
  int length;
  int elements;
  /// Negative while it is a neighbour of the pivot, and zero once it is no variable.
  int weight;
  /// A bound on the weight of a variable's neighbours, or the weight of an element's variables.
  int degree;
  /// Links the pivot's neighbours that have one hash. In an element, it is the one that has absorbed it, or
  /// -1.
  int next;
  unsigned hash;
};

/// Links among the vertices that are eliminated along with a variable.
struct Followers {
  int next;
  int last;
};

struct QuotientGraph {
  explicit QuotientGraph(const Adjacency& given)
      : graph(&given), nodes(given.size()), followers(given.size()), lists(place_of(given.size())) {}

  /// Where the room begins for the lists of the vertices from this one on.
  std::int64_t place_of(int vertex) const {
    return std::int64_t{graph->starts[vertex]} * 3 / 2 + 2 * std::int64_t{vertex};
  }

  const Adjacency* graph;
  RawVector<Node> nodes;
  RawVector<Followers> followers;
  RawVector<int> lists;
};

/// Eliminates the free vertices of a band. It touches no node outside that.
class Eliminator {
 public:
  /// `weight` is that of the whole graph.
  Eliminator(QuotientGraph& whole, Band band, int weight)
      : whole_(&whole),
        nodes_(whole.nodes.data()),
        followers_(whole.followers.data()),
        lists_(whole.lists.data()),
        band_(band),
        is_whole_(band.end - band.first == whole.graph->size()),
        used_(whole.place_of(band.first)),
        queued_(band.first_free),
        weight_left_(weight),
        by_hash_(std::bit_floor(std::clamp<unsigned>(band.end - band.first, 1, kMostHashes))) {}

  /// Begins with the band as it is in the graph. Returns the pivots, which are all unless `is_early`.
  [[gnu::flatten]] std::vector<int> begin(bool is_early) {
    const Adjacency& graph = *whole_->graph;
    const std::int64_t shift = used_ - graph.starts[band_.first];
    used_ = std::copy(graph.neighbours.begin() + graph.starts[band_.first],
                      graph.neighbours.begin() + graph.starts[band_.end], lists_ + used_) -
            lists_;
    double scores = 0;
    for (int vertex = band_.first; vertex < band_.end; ++vertex) {
      int degree = 0;
      for (const int other : graph.of(vertex)) degree += graph.weights[other];
      nodes_[vertex] = {
          graph.starts[vertex] + shift, 1, graph.degree(vertex), 0, graph.weights[vertex], degree, -1, 0};
      followers_[vertex] = {-1, vertex};
      if (vertex >= band_.first_free && vertex < band_.end_free) scores += score_of(nodes_[vertex], 0);
    }
    const double mean = scores / std::max(1, band_.end_free - band_.first_free);
    const int last_score = is_early ? static_cast<int>(kBandReach * mean) : kScoreSteps * weight_left_;
    queue_ = {band_, last_score};
    // The best pivots lie all over the band, and each would miss the cache. So the first are taken a chunk of
    // vertices at a time.
    while (band_.end_free - queued_ > kChunk) {
      queue_up_to(queued_ + kChunk);
      eliminate_up_to(std::min(last_score, static_cast<int>(kChunkReach * mean)));
    }
    queue_up_to(band_.end_free);
    eliminate_up_to(last_score);
    return std::move(pivots_);
  }

  /// Takes all that the bands have left.
  std::vector<int> finish() {
    compact();
    weight_left_ = 0;
    for (Node& node : whole_->nodes) {
      node.mark = node.mark == 0 ? 0 : 1;
      weight_left_ += node.weight;
      if (node.weight == 0 && node.length > 0) largest_element_ = std::max(largest_element_, node.degree);
    }
    queue_ = {band_, kScoreSteps * weight_left_};
    queue_up_to(band_.end_free);
    eliminate_up_to(kScoreSteps * weight_left_);
    return std::move(pivots_);
  }

 private:
  /// A score is the root of the fill, in steps of the inverse of this.
  static constexpr int kScoreSteps = 2;
  /// With full credit for a clique, one element would eat its way through a regular grid.
  static constexpr float kCliqueCredit = 0.8F;
  /// So many vertices and their lists fit the second-level cache.
  static constexpr int kChunk = 6000;
  /// The turns of a chunk and of a band end at these multiples of the mean score at the start. A band that
  /// went much further would leave its ends as poor separators.
  static constexpr double kChunkReach = 1.5;
  static constexpr double kBandReach = 3;
  static constexpr unsigned kMostHashes = 1 << 10;

  struct Chain {
    int pivot = -1;
    int first = -1;
  };

  /// All ones or all zeros, for choices that a branch would often mispredict.
  static std::int64_t mask_if(bool condition) { return -static_cast<std::int64_t>(condition); }
  static bool is_within(int vertex, int first, int end) {
    return static_cast<unsigned>(vertex - first) < static_cast<unsigned>(end - first);
  }
  bool is_free(int vertex) const { return is_within(vertex, band_.first_free, band_.end_free); }
  bool is_queued(int vertex) const { return is_within(vertex, band_.first_free, queued_); }
  std::span<int> list_of(const Node& node) const {
    return {lists_ + node.start, lists_ + node.start + node.length};
  }

  void queue_up_to(int end) {
    for (; queued_ < end; ++queued_) {
      const Node& node = nodes_[queued_];
      if (node.weight == 0) continue;
      // A variable's first element is its latest.
      queue_.add(queued_,
                 score_of(node, node.elements > 0 ? nodes_[lists_[node.start]].degree - node.weight : 0));
    }
  }

  [[gnu::flatten, gnu::noinline]] void eliminate_up_to(int score) {
    const std::int64_t last_start = whole_->place_of(band_.end) - (band_.end - band_.first);
    for (int pivot = 0; (pivot = queue_.best_up_to(score)) >= 0;) {
      if (pivots_.size() % 64 == 0) poll_interruption();
      if (used_ > last_start) compact();
      form_element(pivot);
      measure_elements(pivot);
      update_variables(pivot);
      merge_twins();
      requeue(pivot);
      pivots_.push_back(pivot);
    }
  }

  /// `clique` is the weight of some neighbours that are known to be adjacent already.
  static int score_of(const Node& node, int clique) {
    const auto degree = static_cast<float>(node.degree);
    const auto known = static_cast<float>(std::min(clique, node.degree));
    const float fill =
        (degree * degree - kCliqueCredit * known * known) / std::sqrt(static_cast<float>(node.weight));
    return std::min(static_cast<int>(kScoreSteps * std::sqrt(fill)), kScoreSteps * node.degree);
  }

  void follow(int leader, int vertex) {
    followers_[followers_[leader].last].next = vertex;
    followers_[leader].last = followers_[vertex].last;
    nodes_[vertex].weight = 0;
    nodes_[vertex].length = 0;
  }

  static void absorb(Node& element, int pivot) {
    element.next = pivot;
    element.mark = 0;
    element.length = 0;
  }

  /// Lists the pivot's neighbours, and absorbs the elements through which it reached them.
  void form_element(int pivot) {
    Node& own = nodes_[pivot];
    queue_.remove(pivot);
    weight_left_ -= std::exchange(own.weight, 0);
    int* const list = lists_ + used_;
    int length = 0;
    int degree = 0;
    const auto take = [&](int vertex) {
      Node& node = nodes_[vertex];
      // Each is written, and kept only if it is new, which spares a branch that cannot be predicted.
      const int weight = std::max(node.weight, 0);
      degree += weight;
      node.weight -= 2 * weight;
      list[length] = vertex;
      length += weight > 0 ? 1 : 0;
    };
    for (const int element : list_of(own).first(own.elements)) {
      for (const int vertex : list_of(nodes_[element])) take(vertex);
      absorb(nodes_[element], pivot);
    }
    for (const int vertex : list_of(own).subspan(own.elements)) take(vertex);
    own.next = -1;
    own.start = used_;
    own.length = length;
    own.degree = degree;
    largest_element_ = std::max(largest_element_, degree);
    used_ += length;
  }

  /// Leaves in the mark of each nearby element `now_` plus the weight of its variables outside the pivot's.
  void measure_elements(int pivot) {
    const std::int64_t now = now_;
    for (const int vertex : list_of(nodes_[pivot])) {
      queue_.remove(vertex);
      const int weight = -nodes_[vertex].weight;
      for (const int element : list_of(nodes_[vertex]).first(nodes_[vertex].elements)) {
        Node& node = nodes_[element];
        const std::int64_t before = node.mark + ((now + node.degree - node.mark) & mask_if(node.mark < now));
        node.mark = (before - weight) & mask_if(node.mark != 0);
      }
    }
  }

  /// Prunes the lists of the pivot's neighbours, and bounds their degrees outside its element.
  void update_variables(int pivot) {
    const Band band = band_;
    const std::int64_t now = now_;
    for (const int vertex : list_of(nodes_[pivot])) {
      Node& node = nodes_[vertex];
      const std::span<int> list = list_of(node);
      int kept = 0;
      std::int64_t degree = 0;
      unsigned hash = 0;
      for (const int element : list.first(node.elements)) {
        const std::int64_t outside = nodes_[element].mark - now;
        if (outside == 0) absorb(nodes_[element], pivot);
        const std::int64_t is_kept = mask_if(outside > 0);
        degree += outside & is_kept;
        hash += element & is_kept;
        list[kept] = element;
        kept -= static_cast<int>(is_kept);
      }
      const int elements = kept;
      for (const int other : list.subspan(node.elements)) {
        // A neighbour in another band is not free, and so is as it was.
        const int weight = is_within(other, band.first, band.end) ? std::max(nodes_[other].weight, 0)
                                                                  : whole_->graph->weights[other];
        degree += weight;
        hash += other & mask_if(weight > 0);
        list[kept] = other;
        kept += weight > 0 ? 1 : 0;
      }
      if (kept == 0 && is_free(vertex)) {  // it has no neighbours but the pivot's, and so brings no fill
        nodes_[pivot].degree += node.weight;
        weight_left_ += node.weight;
        follow(pivot, vertex);
        continue;
      }
      // The pivot, or an element that it has absorbed, has left room in the list.
      list[kept] = list[elements];
      list[elements] = list[0];
      list[0] = pivot;
      node.elements = elements + 1;
      node.length = kept + 1;
      node.degree = static_cast<int>(std::min<std::int64_t>(node.degree, degree));
      node.hash = hash;
      // A chain from an earlier pivot counts as empty.
      const auto bucket = static_cast<unsigned>(hash & (by_hash_.size() - 1));
      Chain& chain = by_hash_[bucket];
      node.next = chain.pivot == pivot ? chain.first : -1;
      chain = {pivot, vertex};
      if (node.next >= 0 && nodes_[node.next].next < 0) crowded_.push_back(bucket);
    }
    now_ += largest_element_ + 1;
  }

  /// Makes one variable of those that now have the same list.
  void merge_twins() {
    for (; !crowded_.empty(); crowded_.pop_back()) {
      for (int first = by_hash_[crowded_.back()].first; first >= 0; first = nodes_[first].next) {
        for (int* link = &nodes_[first].next; *link >= 0;) {
          const int other = *link;
          if (are_twins(first, other)) {
            nodes_[first].weight += nodes_[other].weight;
            follow(first, other);
            *link = nodes_[other].next;
          } else {
            link = &nodes_[other].next;
          }
        }
      }
    }
  }

  bool are_twins(int first, int second) {
    const Node& one = nodes_[first];
    const Node& other = nodes_[second];
    if (one.hash != other.hash || one.length != other.length || one.elements != other.elements ||
        is_free(first) != is_free(second) || !(is_free(first) || is_whole_))
      return false;
    const std::int64_t stamp = now_++;
    for (const int each : list_of(one).subspan(1)) nodes_[each].mark = stamp;
    return std::ranges::all_of(list_of(other).subspan(1),
                               [&](int each) { return nodes_[each].mark == stamp; });
  }

  void requeue(int pivot) {
    Node& own = nodes_[pivot];
    const std::span<int> list = list_of(own);
    own.length = 0;
    for (const int vertex : list) {
      Node& node = nodes_[vertex];
      if (node.weight == 0) continue;
      node.weight = -node.weight;
      const int clique = own.degree - node.weight;
      node.degree = std::min(node.degree + clique, weight_left_ - node.weight);
      if (is_queued(vertex)) queue_.add(vertex, score_of(node, clique));
      list[own.length++] = vertex;
    }
    used_ = own.start + own.length;
  }

  /// The lists that are in use never take more room than the graph did.
  [[gnu::noinline]] void compact() {
    RawVector<int> packed(whole_->graph->starts[band_.end] - whole_->graph->starts[band_.first]);
    const std::int64_t first = whole_->place_of(band_.first);
    std::int64_t count = 0;
    for (Node& node : std::span(nodes_ + band_.first, nodes_ + band_.end)) {
      if (node.length > 0) std::ranges::copy(list_of(node), packed.begin() + count);
      node.start = first + std::exchange(count, count + node.length);
    }
    used_ = std::copy_n(packed.begin(), count, lists_ + first) - lists_;
  }

  QuotientGraph* whole_;
  Node* nodes_;
  Followers* followers_;
  int* lists_;
  Band band_;
  bool is_whole_;  // so that what is not free is a halo, which may merge within itself
  std::int64_t used_;
  int queued_;  // the end of the vertices that may be pivots so far
  std::vector<int> pivots_;
  int weight_left_;
  ScoreQueue queue_;
  std::vector<Chain> by_hash_;
  std::vector<unsigned> crowded_;  // the hashes that several of the pivot's neighbours have
  int largest_element_ = 0;
  std::int64_t now_ = 2;  // above every mark
};

/// A pivot and its followers are a chain, whose parent is the pivot that has absorbed its element.
Elimination elimination_of(QuotientGraph& done, std::span<const std::vector<int>> pivots, int count) {
  const std::vector<int>& weights = done.graph->weights;
  Elimination made{std::vector<int>(count), std::vector<int>(count), std::vector<int>(count)};
  // From the last, so that a parent's position is known. It is kept as the parent's `length`.
  for (int end = count; const int pivot : pivots | std::views::join | std::views::reverse) {
    Node& element = done.nodes[pivot];
    int parent = element.next >= 0 ? done.nodes[element.next].length : -1;
    int later = element.degree;
    const auto put = [&](int vertex) {
      made.order[--end] = vertex;
      made.parents[end] = std::exchange(parent, end);
      made.counts[end] = std::exchange(later, later + weights[vertex]);
    };
    for (int vertex = done.followers[pivot].next; vertex >= 0; vertex = done.followers[vertex].next)
      put(vertex);
    put(pivot);
    element.length = end;
  }
  return made;
}

}  // namespace

Elimination minimum_degree(const Adjacency& graph, int interior, const Workers& workers) {
  QuotientGraph quotient(graph);
  const int weight = std::reduce(graph.weights.begin(), graph.weights.end());
  const Band whole{0, graph.size(), 0, interior};
  const std::vector<Band> bands = interior == graph.size() ? bands_of(graph) : std::vector{whole};
  std::vector<std::vector<int>> pivots(bands.size());
  workers.run(std::ssize(bands), [&](std::int64_t index) {
    pivots[index] = Eliminator(quotient, bands[index], weight).begin(bands.size() > 1);
  });
  if (bands.size() > 1) pivots.push_back(Eliminator(quotient, whole, weight).finish());
  return elimination_of(quotient, pivots, interior);
}

}  // namespace plait::sparse

// Approximate minimum degree on the quotient graph (Amestoy, Davis and Duff). An eliminated vertex becomes an
// element, which stands for the clique of its neighbours. The vertices that remain are variables. Pivots are
// chosen by the fill that they would bring (Rothberg and Eisenstat), which saves about a
// quarter of the factorisation's work over choosing by degree.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/interruption.hpp"
#include "sparse/ordering/orders.hpp"

namespace plait::sparse {
namespace {

class QuotientGraph {
 public:
  QuotientGraph(const Adjacency& graph, int interior)
      : nodes_(graph.size()),
        followers_(graph.size()),
        lists_(graph.neighbours.size() * 3 / 2 + 2 * nodes_.size()),
        used_(graph.edges()),
        interior_(interior),
        weight_left_(std::reduce(graph.weights.begin(), graph.weights.end())),
        by_score_(kScoreSteps * static_cast<std::size_t>(weight_left_) + 1, -1),
        by_hash_(kHashes) {
    std::ranges::copy(graph.neighbours, lists_.begin());
    for (int vertex = 0; vertex < graph.size(); ++vertex) {
      Node& node = nodes_[vertex];
      node = {.start = graph.starts[vertex], .length = graph.degree(vertex), .weight = graph.weights[vertex]};
      for (const int other : graph.of(vertex)) node.degree += graph.weights[other];
      followers_[vertex] = {-1, vertex};
      enqueue(vertex, 0);
    }
  }

  /// The best pivots lie all over the graph, and each would miss the cache. But the early ones hardly affect
  /// distant ones, so those are taken a chunk of vertices at a time.
  std::vector<int> eliminate_all() {
    order_.reserve(interior_);
    double reach = 0;
    for (int vertex = 0; vertex < interior_; ++vertex)
      reach += kChunkReach * ~nodes_[vertex].previous / interior_;
    while (queued_ < interior_) {
      const int end = std::min(interior_, queued_ + kChunk);
      for (; queued_ < end; ++queued_) {
        if (nodes_[queued_].weight > 0) link(queued_);
      }
      eliminate_up_to(std::min<std::size_t>(end < interior_ ? static_cast<std::size_t>(reach) : SIZE_MAX,
                                            by_score_.size() - 1));
    }
    return std::move(order_);
  }

 private:
  /// A score is the root of the fill, in steps of the inverse of this.
  static constexpr int kScoreSteps = 2;
  /// With full credit for a clique, one element would eat its way through a regular grid.
  static constexpr float kCliqueCredit = 0.8F;
  /// So many vertices and their lists fit the second-level cache.
  static constexpr int kChunk = 6000;
  /// A chunk's turn ends at this many times its mean score at the start.
  static constexpr double kChunkReach = 1.5;
  static constexpr unsigned kHashes = 1 << 10;

  struct Node {
    /// A variable lists its elements and then its variables. An element lists its variables.
    std::int64_t start = 0;
    /// Zero in an element that another has absorbed. See `measure_elements`.
    std::int64_t mark = 1;
    int length = 0;
    int elements = 0;
    /// Negative while it is a neighbour of the pivot, and zero once it is no variable.
    int weight = 0;
    /// A bound on the weight of a variable's neighbours, or the weight of an element's variables.
    int degree = 0;
    /// Links among the variables of one score. The first has the complement of the score as its `previous`.
    /// The pivot's neighbours are linked by hash instead, which is then in `previous`.
    int next = -1;
    int previous = -1;
  };

  struct Chain {
    int pivot = -1;
    int first = -1;
  };

  /// Links among the vertices that are eliminated along with a variable.
  struct Followers {
    int next;
    int last;
  };

  std::span<int> list_of(const Node& node) { return std::span(lists_).subspan(node.start, node.length); }

  void eliminate_up_to(int score) {
    for (int steps = 0; std::ssize(order_) < interior_; ++steps) {
      if (steps % 64 == 0) poll_interruption();
      while (least_score_ <= score && by_score_[least_score_] < 0) ++least_score_;
      if (least_score_ > score) return;
      const int pivot = by_score_[least_score_];
      if (used_ > std::ssize(lists_) - std::ssize(nodes_)) compact();
      form_element(pivot);
      measure_elements(pivot);
      update_variables(pivot);
      merge_twins();
      requeue(pivot);
      for (int vertex = pivot; vertex >= 0; vertex = followers_[vertex].next) order_.push_back(vertex);
    }
  }

  /// `clique` is the weight of some neighbours that are known to be adjacent already.
  void enqueue(int vertex, int clique) {
    if (vertex >= interior_) return;
    Node& node = nodes_[vertex];
    const auto degree = static_cast<float>(node.degree);
    const auto known = static_cast<float>(std::min(clique, node.degree));
    const float fill =
        (degree * degree - kCliqueCredit * known * known) / std::sqrt(static_cast<float>(node.weight));
    const int score = std::min(static_cast<int>(kScoreSteps * std::sqrt(fill)), kScoreSteps * node.degree);
    node.previous = ~score;
    if (vertex < queued_) link(vertex);
  }

  void link(int vertex) {
    Node& node = nodes_[vertex];
    const int score = ~node.previous;
    node.next = std::exchange(by_score_[score], vertex);
    if (node.next >= 0) nodes_[node.next].previous = vertex;
    least_score_ = std::min(least_score_, score);
  }

  void dequeue(int vertex) {
    if (vertex >= queued_) return;
    const Node& node = nodes_[vertex];
    if (node.next >= 0) nodes_[node.next].previous = node.previous;
    (node.previous < 0 ? by_score_[~node.previous] : nodes_[node.previous].next) = node.next;
  }

  void follow(int leader, int vertex) {
    followers_[followers_[leader].last].next = vertex;
    followers_[leader].last = followers_[vertex].last;
    nodes_[vertex].weight = 0;
    nodes_[vertex].length = 0;
  }

  static void absorb(Node& element) {
    element.mark = 0;
    element.length = 0;
  }

  /// Lists the pivot's neighbours, and absorbs the elements through which it reached them.
  void form_element(int pivot) {
    Node& own = nodes_[pivot];
    dequeue(pivot);
    weight_left_ -= std::exchange(own.weight, 0);
    int* const list = lists_.data() + used_;
    int length = 0;
    int degree = 0;
    const auto take = [&](int vertex) {
      Node& node = nodes_[vertex];
      if (node.weight <= 0) return;
      degree += node.weight;
      node.weight = -node.weight;
      list[length++] = vertex;
      dequeue(vertex);
    };
    for (const int element : list_of(own).first(own.elements)) {
      std::ranges::for_each(list_of(nodes_[element]), take);
      absorb(nodes_[element]);
    }
    std::ranges::for_each(list_of(own).subspan(own.elements), take);
    own.start = used_;
    own.length = length;
    own.degree = degree;
    largest_element_ = std::max(largest_element_, degree);
    used_ += length;
  }

  /// Leaves in the mark of each nearby element `now_` plus the weight of its variables outside the pivot's.
  void measure_elements(int pivot) {
    for (const int vertex : list_of(nodes_[pivot])) {
      const int weight = -nodes_[vertex].weight;
      for (const int element : list_of(nodes_[vertex]).first(nodes_[vertex].elements)) {
        Node& node = nodes_[element];
        const std::int64_t before = node.mark >= now_ ? node.mark : now_ + node.degree;
        node.mark = node.mark == 0 ? 0 : before - weight;
      }
    }
  }

  /// Prunes the lists of the pivot's neighbours, and bounds their degrees outside its element.
  void update_variables(int pivot) {
    for (const int vertex : list_of(nodes_[pivot])) {
      Node& node = nodes_[vertex];
      const std::span<int> list = list_of(node);
      int kept = 0;
      std::int64_t degree = 0;
      unsigned hash = 0;
      for (const int element : list.first(node.elements)) {
        const std::int64_t outside = nodes_[element].mark - now_;
        if (outside == 0) absorb(nodes_[element]);
        if (outside <= 0) continue;
        degree += outside;
        hash += element;
        list[kept++] = element;
      }
      const int elements = kept;
      for (const int other : list.subspan(node.elements)) {
        const int weight = std::max(nodes_[other].weight, 0);
        degree += weight;
        hash += weight > 0 ? other : 0;
        list[kept] = other;
        kept += weight > 0 ? 1 : 0;
      }
      if (kept == 0 && vertex < interior_) {  // it has no neighbours but the pivot's, and so brings no fill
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
      node.previous = static_cast<int>(hash);
      // A chain from an earlier pivot counts as empty.
      Chain& chain = by_hash_[hash % kHashes];
      node.next = chain.pivot == pivot ? chain.first : -1;
      chain = {pivot, vertex};
      if (node.next >= 0 && nodes_[node.next].next < 0) crowded_.push_back(hash % kHashes);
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
    if (one.previous != other.previous || one.length != other.length || one.elements != other.elements ||
        (first < interior_) != (second < interior_))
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
      enqueue(vertex, clique);
      list[own.length++] = vertex;
    }
    used_ = own.start + own.length;
  }

  /// The lists that are in use never take more room than the graph did.
  void compact() {
    std::vector<int> packed(lists_.size());
    used_ = 0;
    for (Node& node : nodes_) {
      std::ranges::copy(list_of(node), packed.begin() + used_);
      node.start = used_;
      used_ += node.length;
    }
    lists_ = std::move(packed);
  }

  std::vector<Node> nodes_;
  std::vector<Followers> followers_;
  std::vector<int> lists_;
  std::int64_t used_;
  int interior_;
  int queued_ = 0;  // the vertices that may be pivots so far
  std::vector<int> order_;
  int weight_left_;
  std::vector<int> by_score_;
  int least_score_ = 0;
  std::vector<Chain> by_hash_;
  std::vector<unsigned> crowded_;  // the hashes that several of the pivot's neighbours have
  int largest_element_ = 0;
  std::int64_t now_ = 2;  // above every mark
};

}  // namespace

std::vector<int> minimum_degree(const Adjacency& graph, int interior) {
  return QuotientGraph(graph, interior).eliminate_all();
}

}  // namespace plait::sparse

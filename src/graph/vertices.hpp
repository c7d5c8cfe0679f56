#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "graph/runs.hpp"
#include "ir/vertex_set.hpp"

namespace plait::graph {

/// A compute set as it is being built. There may be millions of vertices, so all is kept in a few flat
/// arrays.
class Vertices {
 public:
  struct Batch {
    std::shared_ptr<const VertexClass> type;
    std::vector<std::byte> objects;
    std::vector<std::size_t> members;
  };

  struct Vertex {
    std::size_t batch;
    std::size_t position;     ///< Its position in its batch.
    std::size_t first_field;  ///< There is a Field for each field of its class.
    int tile = ir::VertexSet::kNoTile;
    std::int64_t cycles = -1;
  };

  /// The spans that a field consists of: one, unless it is a vector of scalars or of vectors.
  struct Field {
    std::size_t first_span = 0;
    std::int64_t spans = -1;  ///< Negative until it is connected.
  };

  explicit Vertices(std::string name) : name_(std::move(name)) {}

  /// Returns the new vertex's number.
  std::size_t add(const std::shared_ptr<const VertexClass>& type);
  void remove_last();
  void connect(std::size_t vertex, const std::string& field, const View& view);
  void connect(std::size_t vertex, const std::string& field, const std::vector<View>& views);
  void set(std::size_t vertex, const std::string& field, const Array& value);

  const std::string& name() const { return name_; }
  const std::vector<Batch>& batches() const { return batches_; }
  std::size_t size() const { return vertices_.size(); }
  Vertex& operator[](std::size_t vertex) { return vertices_[vertex]; }
  const Vertex& operator[](std::size_t vertex) const { return vertices_[vertex]; }
  const VertexClass& type(std::size_t vertex) const { return *batches_[vertices_[vertex].batch].type; }
  const Field& field(std::size_t vertex, std::size_t index) const {
    return fields_[vertices_[vertex].first_field + index];
  }
  std::span<const Run> runs(std::size_t span) const {
    return std::span(runs_).subspan(span_starts_[span], span_starts_[span + 1] - span_starts_[span]);
  }
  /// The initial elements of a plain Vector, by its Field's `first_span`.
  const Array& own_values(std::size_t index) const { return own_values_[index]; }

  /// Descriptions such as `vertex 3 (Dot)`, and `the field "a" of vertex 3 (Dot)`, for messages.
  std::string describe(std::size_t vertex) const;
  std::string describe(std::size_t vertex, std::size_t field) const;

 private:
  /// Calls `work(field, its state)`, and names the field in any refusal.
  template <class Work>
  void with_field(std::size_t vertex, const std::string& name, const Work& work);
  void add_span(const VertexField& field, const View& view, std::int64_t begin, std::int64_t end);

  std::string name_;
  std::vector<Batch> batches_;
  std::unordered_map<const VertexClass*, std::size_t> batch_of_;
  std::vector<Vertex> vertices_;
  std::vector<Field> fields_;
  std::vector<std::size_t> span_starts_ = {0};
  std::vector<Run> runs_;
  std::vector<Array> own_values_;
};

inline bool writes(const VertexField& field) {
  return field.role == VertexField::Role::output || field.role == VertexField::Role::in_out;
}

/// Refuses a set with an unconnected field, two writers of an element, or a vertex that reads what another
/// writes. But vertices on one tile may share the elements of InOut fields, and it returns those that do.
std::set<std::size_t> check_hazards(const Vertices& vertices);

/// The operands of an Execute.
struct LoweredVertices {
  std::shared_ptr<const ir::VertexSet> set;
  std::vector<ir::Bag*> reads;
  std::vector<ir::Bag*> writes;
};
/// There is one for each round. Vertices that share elements run in different rounds, in the order of their
/// numbers.
std::vector<LoweredVertices> lower_vertices(const Vertices& vertices, ir::Module& module,
                                            const std::function<ir::Bag&(Source&)>& bag_of);

}  // namespace plait::graph

#include <algorithm>
#include <cstring>

#include "base/convert.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/mapping.hpp"
#include "graph/vertices.hpp"

namespace plait {
namespace graph {
namespace {

using Form = VertexField::Form;
using Role = VertexField::Role;

bool is_nested(const VertexField& field) {
  return field.form == Form::scalars || field.form == Form::vectors;
}

void check_connectable(const VertexField& field, const View& view) {
  const DType dtype = view.source->type.dtype;
  if (field.role == Role::own) fail("it is a plain field: set its value instead");
  if (dtype == field.dtype) return;
  const std::vector<Run> runs = runs_of(view);
  fail("it holds {}, but the tensor holds {} ({})", field.dtype, dtype,
       runs.empty() ? "no elements" : runs[0].describe());
}

}  // namespace

std::size_t Vertices::add(const std::shared_ptr<const VertexClass>& type) {
  const auto [known, is_new] = batch_of_.try_emplace(type.get(), batches_.size());
  if (is_new) batches_.push_back({type, {}, {}});
  Batch& batch = batches_[known->second];
  vertices_.push_back({known->second, batch.members.size(), fields_.size()});
  batch.members.push_back(vertices_.size() - 1);
  batch.objects.insert(batch.objects.end(), type->prototype.begin(), type->prototype.end());
  fields_.resize(fields_.size() + type->fields.size());
  return vertices_.size() - 1;
}

void Vertices::remove_last() {
  Batch& batch = batches_[vertices_.back().batch];
  batch.members.pop_back();
  batch.objects.resize(batch.members.size() * batch.type->size);
  fields_.resize(vertices_.back().first_field);
  vertices_.pop_back();
}

template <class Work>
void Vertices::with_field(std::size_t vertex, const std::string& name, const Work& work) {
  const std::vector<VertexField>& fields = type(vertex).fields;
  const auto index =
      static_cast<std::size_t>(std::ranges::find(fields, name, &VertexField::name) - fields.begin());
  if (index == fields.size()) {
    std::vector<std::string> names(fields.size());
    std::ranges::transform(fields, names.begin(), &VertexField::name);
    fail("compute set {:?}: {} has no field {:?}; its fields are {}", name_, describe(vertex), name, names);
  }
  with_context([&] { return fmt::format("compute set {:?}: {}", name_, describe(vertex, index)); },
               [&] { work(fields[index], fields_[vertices_[vertex].first_field + index]); });
}

void Vertices::add_span(const VertexField& field, const View& view, std::int64_t begin, std::int64_t end) {
  if ((field.form == Form::scalar || field.form == Form::scalars) && end - begin != 1) {
    fail("a scalar takes one element, but the tensor has the shape {}", view.layout.shape);
  }
  const std::vector<Run> runs = runs_of(view, begin, end);
  for (const Run& run : runs) {
    if (writes(field)) check_writable(run);
  }
  runs_.insert(runs_.end(), runs.begin(), runs.end());
  span_starts_.push_back(runs_.size());
}

void Vertices::connect(std::size_t vertex, const std::string& field, const View& view) {
  with_field(vertex, field, [&](const VertexField& declared, Field& state) {
    check_connectable(declared, view);
    const Shape& shape = view.layout.shape;
    const std::size_t rank = declared.form == Form::vectors ? 2 : 1;
    if (declared.form != Form::scalar && shape.size() != rank) {
      fail("it takes a tensor of rank {}, not of shape {}; flatten or reshape it", rank, shape);
    }
    const Field connected{span_starts_.size() - 1, is_nested(declared) ? shape[0] : 1};
    const std::int64_t length = view.layout.size() / std::max<std::int64_t>(connected.spans, 1);
    for (std::int64_t i = 0; i < connected.spans; ++i) add_span(declared, view, i * length, (i + 1) * length);
    state = connected;
  });
}

void Vertices::connect(std::size_t vertex, const std::string& field, const std::vector<View>& views) {
  with_field(vertex, field, [&](const VertexField& declared, Field& state) {
    if (!is_nested(declared)) fail("it takes one tensor, not a list");
    const Field connected{span_starts_.size() - 1, std::ssize(views)};
    for (const View& view : views) {
      check_connectable(declared, view);
      add_span(declared, view, 0, view.layout.size());
    }
    state = connected;
  });
}

void Vertices::set(std::size_t vertex, const std::string& field, const Array& value) {
  with_field(vertex, field, [&](const VertexField& declared, Field& state) {
    if (declared.role != Role::own) fail("it is not a plain field: connect it to a tensor instead");
    const Array values = converted(value, declared.dtype);
    if (declared.form != Form::scalar) {
      state = {own_values_.size(), 1};
      own_values_.push_back(values);
      return;
    }
    if (values.size() != 1) fail("it takes one value, not {}", values.size());
    Batch& batch = batches_[vertices_[vertex].batch];
    std::memcpy(&batch.objects[vertices_[vertex].position * batch.type->size + declared.offset],
                values.data(), values.size_bytes());
  });
}

std::string Vertices::describe(std::size_t vertex) const {
  return fmt::format("vertex {} ({})", vertex, type(vertex).name);
}

std::string Vertices::describe(std::size_t vertex, std::size_t field) const {
  return fmt::format("the field {:?} of {}", type(vertex).fields[field].name, describe(vertex));
}

const std::shared_ptr<State>& Access::state(const ComputeSet& set) {
  if (set.graph_ == nullptr) fail("the ComputeSet is an empty handle; get one from a Graph");
  return set.graph_;
}

}  // namespace graph

ComputeSet Graph::compute_set(const std::string& name) {
  ComputeSet set;
  set.graph_ = state_;
  const std::string label = name.empty() ? fmt::format("#{}", state_->compute_sets.size()) : name;
  set.set_ = state_->compute_sets.emplace_back(std::make_shared<graph::Vertices>(label)).get();
  return set;
}

VertexRef ComputeSet::add(const std::string& vertex_class,
                          const std::vector<std::pair<std::string, Tensor>>& connections) const {
  VertexRef vertex;
  vertex.graph_ = graph::Access::state(*this);
  vertex.set_ = set_;
  vertex.index_ = set_->add(graph_->codelets.find(vertex_class));
  try {
    for (const auto& [field, tensor] : connections) vertex.connect(field, tensor);
  } catch (...) {
    set_->remove_last();  // the caller has no handle with which to finish it
    throw;
  }
  return vertex;
}

void VertexRef::connect(const std::string& field, const Tensor& tensor) const {
  set_->connect(index_, field, graph::fixed_view_in(graph_, tensor));
}

void VertexRef::connect(const std::string& field, const std::vector<Tensor>& tensors) const {
  std::vector<graph::View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(graph::fixed_view_in(graph_, tensor));
  set_->connect(index_, field, views);
}

void VertexRef::set(const std::string& field, const Array& value) const { set_->set(index_, field, value); }

void VertexRef::set_tile(int tile) const {
  with_context([&] { return fmt::format("compute set {:?}: {}", set_->name(), set_->describe(index_)); },
               [&] { graph::check_tile(graph_->machine, tile); });
  (*set_)[index_].tile = tile;
}

void VertexRef::set_cycles(std::int64_t cycles) const {
  if (cycles < 0 || cycles > limits::kElements)
    fail("{} cannot take {} cycles", set_->describe(index_), cycles);
  (*set_)[index_].cycles = cycles;
}

}  // namespace plait

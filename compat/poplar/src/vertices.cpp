// A Graph's codelets, compute sets and vertices.
#include <iomanip>

#include "codelet_flags.hpp"
#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::fail;
using detail::refusing_as;
using detail::SizedField;
using detail::VertexState;

namespace {

/// Flags are parted by spaces, unless they are in double quotes.
plait::CodeletOptions parse_flags(StringRef text) {
  std::istringstream words(text.cloneAsString());
  std::vector<std::string> flags;
  for (std::string flag; words >> std::quoted(flag);) flags.push_back(flag);
  return detail::to_codelet_options(flags);
}

VertexState& checked(const std::shared_ptr<VertexState>& vertex) {
  if (vertex == nullptr) fail<poplar_error>("the VertexRef is empty: nothing was assigned to it");
  return *vertex;
}

SizedField& field_with_entry(VertexState& vertex, const std::string& name, std::size_t index) {
  const auto found = vertex.sized_fields.find(name);
  if (found == vertex.sized_fields.end()) {
    fail<index_error>("the field ", std::quoted(name), " needs setFieldSize before it is indexed");
  }
  if (index >= found->second.size) {
    fail<index_error>("the field ", std::quoted(name), " has ", found->second.size, " entries, so none is ",
                      index);
  }
  return found->second;
}

/// The field is about to be given whole, so it need not wait for entries.
void replace_entries(VertexState& vertex, const std::string& name, std::size_t size) {
  const auto found = vertex.sized_fields.find(name);
  if (found == vertex.sized_fields.end()) return;
  if (found->second.size != size) {
    fail<graph_connection_error>("the field ", std::quoted(name), " has ", found->second.size,
                                 " entries, not ", size);
  }
  vertex.sized_fields.erase(found);
}

/// Entries without a value are zero.
plait::Array join_values(const std::string& name, const SizedField& field) {
  const plait::DType dtype =
      field.values.empty() ? plait::DType::uint8 : field.values.begin()->second.dtype();
  plait::Array joined = plait::Array::zeros(dtype, {detail::to_signed(field.size)});
  for (const auto& [index, value] : field.values) {
    if (value.dtype() != dtype)
      fail<type_error>("the entries of the field ", std::quoted(name), " differ in type");
    std::memcpy(static_cast<char*>(joined.mutable_data()) + index * value.size_bytes(), value.data(),
                value.size_bytes());
  }
  return joined;
}

void finish_field(const plait::VertexRef& vertex, const std::string& name, const SizedField& field) {
  if (field.size == 0) {
    // Nothing says whether it is a field of tensors or a plain Vector.
    try {
      vertex.connect(name, std::vector<plait::Tensor>());
    } catch (const plait::InputError&) {
      vertex.set(name, join_values(name, field));
    }
    return;
  }
  if (field.tensors.empty() || !field.values.empty()) vertex.set(name, join_values(name, field));
  if (field.tensors.empty()) return;

  std::vector<plait::Tensor> tensors;
  for (std::size_t index = 0; index < field.size; ++index) {
    const auto found = field.tensors.find(index);
    if (found == field.tensors.end()) {
      fail<graph_connection_error>("entry ", index, " of the field ", std::quoted(name), " is not connected");
    }
    tensors.push_back(found->second);
  }
  vertex.connect(name, tensors);
}

}  // namespace

void detail::finish_vertices(GraphState& state) {
  for (const std::shared_ptr<VertexState>& vertex : state.unfinished) {
    auto& fields = vertex->sized_fields;
    for (auto field = fields.begin(); field != fields.end(); field = fields.erase(field)) {
      refusing_as<graph_connection_error>([&] { finish_field(vertex->vertex, field->first, field->second); });
    }
  }
  state.unfinished.clear();
}

FieldRef VertexRef::operator[](StringRef field) const {
  FieldRef ref;
  ref.vertex_ = vertex_;
  ref.name_ = field.cloneAsString();
  return ref;
}

FieldRef FieldRef::operator[](std::size_t index) const {
  if (indexed_) fail<index_error>("the field ", std::quoted(name_), " takes only one index");
  FieldRef entry = *this;
  entry.indexed_ = true;
  entry.index_ = index;
  return entry;
}

bool Graph::addCodelets(StringRef file, CodeletFileType /*type*/, StringRef flags) {
  detail::GraphState& state = Access::state(*this);
  const std::filesystem::path path = file.cloneAsString();
  refusing_as<graph_program_compilation_error>([&] { state.graph.add_codelets(path, parse_flags(flags)); });
  return state.codelet_files.insert(std::filesystem::weakly_canonical(path)).second;
}

bool Graph::addCodelets(StringRef file, StringRef flags) {
  return addCodelets(file, CodeletFileType::Auto, flags);
}

void Graph::addCodelets(ArrayRef<std::string> files, StringRef flags) {
  for (const std::string& file : files) addCodelets(file, flags);
}

void Graph::addCodelets(std::initializer_list<std::string> files, StringRef flags) {
  addCodelets(ArrayRef<std::string>(files), flags);
}

void Graph::addCodelets(std::stringstream& source, StringRef flags) {
  refusing_as<graph_program_compilation_error>(
      [&] { Access::state(*this).graph.add_codelet_source(source.str(), parse_flags(flags)); });
}

ComputeSet Graph::addComputeSet(const DebugContext& debugContext) {
  return refusing_as<graph_object_creation_error>([&] {
    return Access::compute_set(Access::state(*this).graph.compute_set(debugContext.getPathName()));
  });
}

VertexRef Graph::addVertex(const ComputeSet& computeSet, StringRef vertexClass,
                           ArrayRef<ConnectionDesc> connections) {
  VertexRef ref;
  refusing_as<unknown_vertex_type>([&] {
    ref.vertex_ = std::make_shared<VertexState>(VertexState{Access::set(computeSet).add(vertexClass)});
  });
  for (const ConnectionDesc& connection : connections) connection.connect_(*this, ref[connection.field_]);
  return ref;
}

void Graph::connect(const FieldRef& field, const Tensor& tensor) {
  VertexState& vertex = checked(field.vertex_);
  if (field.indexed_) {
    field_with_entry(vertex, field.name_, field.index_).tensors[field.index_] = detail::view(tensor);
    return;
  }
  replace_entries(vertex, field.name_, tensor.rank() == 0 ? 1 : tensor.dim(0));
  refusing_as<graph_connection_error>([&] { vertex.vertex.connect(field.name_, detail::view(tensor)); });
}

void Graph::connect(const FieldRef& field, ArrayRef<Tensor> tensors) {
  VertexState& vertex = checked(field.vertex_);
  if (field.indexed_)
    fail<graph_connection_error>("an entry of ", std::quoted(field.name_), " takes one tensor");
  replace_entries(vertex, field.name_, tensors.size());
  refusing_as<graph_connection_error>([&] { vertex.vertex.connect(field.name_, detail::views(tensors)); });
}

void Graph::initialize(const FieldRef& field, const detail::Numbers& values) {
  using Form = detail::Numbers::Form;
  VertexState& vertex = checked(field.vertex_);
  if (values.form == Form::pointer) {
    fail<graph_connection_error>("the field ", std::quoted(field.name_),
                                 " takes a number or a list, not a pointer");
  }
  refusing_as<graph_connection_error>([&] {
    if (field.indexed_) {
      field_with_entry(vertex, field.name_, field.index_).values[field.index_] = to_array(values, 1);
      return;
    }
    replace_entries(vertex, field.name_, values.count);
    const plait::Array array = to_array(values, values.count);
    vertex.vertex.set(field.name_, values.form == Form::one ? array.reshape({}) : array);
  });
}

void Graph::setFieldSize(const FieldRef& field, std::size_t size) {
  VertexState& vertex = checked(field.vertex_);
  if (field.indexed_) fail<index_error>("an entry of ", std::quoted(field.name_), " takes its tensor's size");
  if (vertex.sized_fields.empty()) Access::state(*this).unfinished.push_back(field.vertex_);
  SizedField& sized = vertex.sized_fields[field.name_];
  sized.size = size;
  sized.tensors.erase(sized.tensors.lower_bound(size), sized.tensors.end());
  sized.values.erase(sized.values.lower_bound(size), sized.values.end());
}

void Graph::setTileMapping(const VertexRef& vertex, unsigned tile) {
  refusing_as<invalid_tile_mapping>([&] { checked(vertex.vertex_).vertex.set_tile(static_cast<int>(tile)); });
}

void Graph::setPerfEstimate(const VertexRef& vertex, std::uint64_t cycles, std::uint64_t /*flops*/) {
  refusing_as<poplar_error>([&] { checked(vertex.vertex_).vertex.set_cycles(detail::to_signed(cycles)); });
}

}  // namespace poplar

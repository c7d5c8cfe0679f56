// A Graph's codelets, compute sets and vertices.
#include "codelet_flags.hpp"
#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::Call;
using detail::CodeletSource;
using detail::fail;
using detail::Handle;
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

SizedField& field_with_entry(const FieldRef& entry) {
  auto& fields = Access::handle(entry)->sized_fields;
  const std::string& name = Access::name(entry);
  const auto found = fields.find(name);
  if (found == fields.end()) {
    fail<index_error>("the field ", std::quoted(name), " needs setFieldSize before it is indexed");
  }
  if (Access::index(entry) >= found->second.size) {
    fail<index_error>("the field ", std::quoted(name), " has ", found->second.size, " entries, so none is ",
                      Access::index(entry));
  }
  return found->second;
}

/// Returns the vertex of a field that is about to be given whole, and so need not wait for entries.
const plait::VertexRef& replace_entries(const FieldRef& field, std::size_t size) {
  VertexState& state = *Access::handle(field);
  const auto found = state.sized_fields.find(Access::name(field));
  if (found == state.sized_fields.end()) return state.vertex;
  if (found->second.size != size) {
    fail<graph_connection_error>("the field ", std::quoted(found->first), " has ", found->second.size,
                                 " entries, not ", size);
  }
  state.sized_fields.erase(found);
  return state.vertex;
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

const Call kCodelets("codelets", [](const Handle<detail::GraphState>& state, const CodeletSource& source) {
  if (source.file.empty()) return state->graph.add_codelet_source(source.text, source.options);
  state->graph.add_codelets(source.file, source.options);
});

const Call kComputeSet("compute_set", [](const Handle<detail::GraphState>& state, const std::string& name) {
  return detail::SetState{state->graph.compute_set(name), name};
});

const Call kVertex("vertex", [](const Handle<detail::SetState>& set, const std::string& vertex_class) {
  VertexState state{set->vertices.add(vertex_class)};
  set->origin.journal->vertex_classes.insert(vertex_class);
  return state;
});

const Call kConnect("connect", [](const FieldRef& field, const plait::Tensor& x) {
  if (field.isIndexed()) {
    field_with_entry(field).tensors[Access::index(field)] = x;
  } else {
    replace_entries(field, x.rank() == 0 ? 1 : x.dim(0)).connect(Access::name(field), x);
  }
});

const Call kConnectList("connect_list", [](const FieldRef& field, const std::vector<plait::Tensor>& tensors) {
  if (field.isIndexed())
    fail<graph_connection_error>("an entry of ", std::quoted(Access::name(field)), " takes one tensor");
  replace_entries(field, tensors.size()).connect(Access::name(field), tensors);
});

const Call kSetField("set_field", [](const FieldRef& field, const plait::Array& values) {
  if (field.isIndexed()) {
    field_with_entry(field).values[Access::index(field)] = values;
  } else {
    replace_entries(field, values.size()).set(Access::name(field), values);
  }
});

const Call kFieldSize("field_size", [](const Handle<detail::GraphState>& state, const FieldRef& field,
                                       std::size_t size) {
  if (field.isIndexed())
    fail<index_error>("an entry of ", std::quoted(Access::name(field)), " takes its tensor's size");
  const Handle<VertexState>& vertex = Access::handle(field);
  if (vertex->sized_fields.empty()) state->unfinished.push_back(vertex);
  SizedField& sized = vertex->sized_fields[Access::name(field)];
  sized.size = size;
  sized.tensors.erase(sized.tensors.lower_bound(size), sized.tensors.end());
  sized.values.erase(sized.values.lower_bound(size), sized.values.end());
});

const Call kVertexTile("vertex_tile",
                       [](const Handle<VertexState>& state, int tile) { state->vertex.set_tile(tile); });

const Call kVertexCycles("vertex_cycles", [](const Handle<VertexState>& state, std::int64_t cycles) {
  state->vertex.set_cycles(cycles);
});

}  // namespace

void detail::finish_vertices(GraphState& state) {
  for (const Handle<VertexState>& vertex : state.unfinished) {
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
  namespace fs = std::filesystem;
  if (file.empty()) fail<graph_program_compilation_error>("the name of the file of codelets is empty");
  const fs::path path = fs::absolute(file.cloneAsString());
  std::error_code absent;
  const CodeletSource source{
      .file = path, .written = fs::last_write_time(path, absent), .options = parse_flags(flags)};
  refusing_as<graph_program_compilation_error>([&] { kCodelets(Access::handle(*this), source); });
  return state_->codelet_files.insert(fs::weakly_canonical(path)).second;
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
      [&] { kCodelets(Access::handle(*this), {.text = source.str(), .options = parse_flags(flags)}); });
}

ComputeSet Graph::addComputeSet(const DebugContext& debugContext) {
  return refusing_as<graph_object_creation_error>(
      [&] { return Access::compute_set(kComputeSet(Access::handle(*this), debugContext.getPathName())); });
}

VertexRef Graph::addVertex(const ComputeSet& computeSet, StringRef vertexClass,
                           ArrayRef<ConnectionDesc> connections) {
  VertexRef ref;
  ref.vertex_ =
      refusing_as<unknown_vertex_type>([&] { return kVertex(Access::handle(computeSet), vertexClass); });
  for (const ConnectionDesc& connection : connections) connection.connect_(*this, ref[connection.field_]);
  return ref;
}

void Graph::connect(const FieldRef& field, const Tensor& tensor) {
  refusing_as<graph_connection_error>([&] { kConnect(field, tensor); });
}

void Graph::connect(const FieldRef& field, ArrayRef<Tensor> tensors) {
  refusing_as<graph_connection_error>([&] { kConnectList(field, tensors.cloneAsVector()); });
}

void Graph::initialize(const FieldRef& field, const detail::Numbers& values) {
  using Form = detail::Numbers::Form;
  if (values.form == Form::pointer) {
    fail<graph_connection_error>("the field ", std::quoted(Access::name(field)),
                                 " takes a number or a list, not a pointer");
  }
  refusing_as<graph_connection_error>([&] {
    const plait::Array array = to_array(values, field.isIndexed() ? 1 : values.count);
    kSetField(field, values.form == Form::one ? array.reshape({}) : array);
  });
}

void Graph::setFieldSize(const FieldRef& field, std::size_t size) {
  kFieldSize(Access::handle(*this), field, size);
}

void Graph::setTileMapping(const VertexRef& vertex, unsigned tile) {
  refusing_as<invalid_tile_mapping>([&] { kVertexTile(Access::handle(vertex), static_cast<int>(tile)); });
}

void Graph::setPerfEstimate(const VertexRef& vertex, std::uint64_t cycles, std::uint64_t /*flops*/) {
  refusing_as<poplar_error>([&] { kVertexCycles(Access::handle(vertex), detail::to_signed(cycles)); });
}

}  // namespace poplar

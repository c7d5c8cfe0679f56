// A saved executable is a line of text with the version, the size and a checksum, and then the values: the
// journal's arrays, its codelets in compiled form, its entries, and the request to compile.
#include "plait/codelet_archive.hpp"
#include "state.hpp"

namespace poplar {
namespace detail {
namespace {

constexpr unsigned kVersion = 1;
constexpr std::string_view kTitle = "Plait's Poplar executable, format ";

using SavedArray = std::tuple<plait::DType, plait::Shape, std::string_view>;
using SavedOptions = std::vector<OptionFlags::OptionFlag>;

/// FNV-1a.
std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

std::string compiled_form(const CodeletSource& source, const std::vector<std::string>& classes) {
  if (source.file.empty()) return plait::archive_codelet_source(source.text, classes, source.options);
  std::error_code absent;
  if (std::filesystem::last_write_time(source.file, absent) != source.written)
    fail<poplar_error>("cannot serialize: ", source.file, " has changed or gone since addCodelets read it");
  return plait::archive_codelets(source.file, classes, source.options);
}

void save(const Recipe& recipe, std::ostream& out) {
  Journal& journal = *recipe.journal;
  const std::scoped_lock lock(journal.mutex);
  std::vector<SavedArray> arrays;
  for (const plait::Array& array : std::span(journal.values.arrays).first(recipe.extent.arrays)) {
    arrays.emplace_back(array.dtype(), array.shape(),
                        std::string_view(static_cast<const char*>(array.data()), array.size_bytes()));
  }
  const std::vector<std::string> classes(journal.vertex_classes.begin(), journal.vertex_classes.end());
  std::vector<std::string> codelets;
  for (const CodeletSource& source : std::span(journal.values.codelets).first(recipe.extent.codelets)) {
    codelets.push_back(
        refusing_as<graph_program_compilation_error>([&] { return compiled_form(source, classes); }));
  }

  Writer writer;
  writer.put(arrays);
  writer.put(codelets);
  writer.put(std::string_view(journal.values.bytes).substr(0, recipe.extent.bytes));
  const std::string body = writer.bytes() + recipe.request;
  // Numbers are made into text here, out of reach of the stream's locale and flags.
  const std::string line = std::string(kTitle) + std::to_string(kVersion) + ' ' +
                           std::to_string(body.size()) + ' ' + std::to_string(checksum(body)) + '\n';
  out.write(line.data(), std::ssize(line)).write(body.data(), std::ssize(body)).flush();
  if (!out) fail<poplar_error>("cannot serialize: the stream could not be written");
}

std::string read_body(std::istream& in) {
  if (!in) fail<parse_error>("cannot read an executable: the stream has failed, or its file is missing");
  std::array<char, 128> line{};
  in.getline(line.data(), line.size());
  if (!std::string_view(line.data()).starts_with(kTitle))
    fail<parse_error>(
        "this is not an executable of Plait's; one that Graphcore's Poplar wrote must be compiled again");

  std::istringstream fields(line.data() + kTitle.size());
  fields.imbue(std::locale::classic());
  unsigned version = 0;
  std::size_t size = 0;
  std::uint64_t expected = 0;
  if (fields >> version && version != kVersion)
    fail<parse_error>("the executable has format ", version, ", and this version of Plait reads ", kVersion);
  fields >> size >> expected;

  // It is read in pieces, so that a wrong size cannot ask for more memory than the stream holds.
  std::string body;
  while (body.size() < size) {
    const std::size_t piece = std::min(size - body.size(), std::size_t{1} << 20);
    body.resize(body.size() + piece);
    if (!in.read(&body[body.size() - piece], to_signed(piece)))
      fail<parse_error>("the executable is cut short");
  }
  if (checksum(body) != expected) fail<parse_error>("the executable is damaged");
  return body;
}

Executable load(std::string_view body) {
  Reader reader(body);
  Values values;
  for (const auto& [dtype, shape, bytes] : reader.take<std::vector<SavedArray>>()) {
    const plait::Array saved = plait::Array::borrow(dtype, shape, bytes.data());
    const auto is_bool = [](char byte) { return byte == 0 || byte == 1; };
    if (saved.size_bytes() != bytes.size() ||
        (dtype == plait::DType::boolean && !std::ranges::all_of(bytes, is_bool)))
      fail<parse_error>("the executable is damaged");
    values.arrays.push_back(saved.copy());
  }
  for (std::string& text : reader.take<std::vector<std::string>>())
    values.codelets.push_back({.text = std::move(text)});
  values.bytes = reader.take<std::string>();
  reader.replay(values);

  const auto graph = reader.take<Handle<GraphState>>();
  const auto programs = reader.take<std::vector<program::Program>>();
  OptionFlags options;
  for (const auto& [name, value] : reader.take<SavedOptions>()) options.set(name, value);
  return compile(graph, programs, options);
}

}  // namespace

Recipe::Recipe(const Handle<GraphState>& graph, ArrayRef<program::Program> programs,
               const OptionFlags& options)
    : journal(graph->origin.journal) {
  Writer writer;
  writer.put(graph);
  writer.put(programs.cloneAsVector());
  writer.put(SavedOptions(options.begin(), options.end()));
  request = writer.bytes();
  const std::scoped_lock lock(journal->mutex);
  extent = journal->extent();
}

}  // namespace detail

void Executable::serialize(std::ostream& out) const {
  detail::save(detail::Access::compiled(*this).recipe, out);
}

Executable Executable::deserialize(std::istream& in) {
  const std::string body = detail::read_body(in);
  return detail::refusing_as<parse_error>([&] { return detail::load(body); });
}

void Graph::serialize(std::ostream& out, ArrayRef<program::Program> programs,
                      SerializationFormat format) const {
  if (format == SerializationFormat::JSON) return detail::write_json(*this, programs, out);
  detail::save({detail::Access::handle(*this), programs, {}}, out);
}

}  // namespace poplar

// A file of compiled codelets is an archive of a label, then a shared library for each source.
#include "codelets/ahead_of_time.hpp"

#include <sys/utsname.h>

#include "base/fail.hpp"
#include "base/mapped_file.hpp"
#include "base/write_file.hpp"
#include "cache/archive.hpp"
#include "codelets/embedded/plait/abi.hpp"
#include "codelets/source.hpp"
#include "codelets/stub.hpp"
#include "codelets/type_name.hpp"
#include "plait/codelet_archive.hpp"

namespace plait::codelets {
namespace {

std::string label() {
  utsname system{};
  uname(&system);
  return fmt::format("codelet format {} on {}", abi::kVersion, system.machine);
}

std::string archive_of(const Code& code, const std::vector<std::string>& classes,
                       const CodeletOptions& options) {
  const Source source(code, {options, Cpu::baseline}, DiskCache::open("codelets"));
  const Outline& outline = source.outline();
  std::vector<std::string> parts = {label(), source.build(outline.classes)};
  std::set<std::string> built;
  for (const ClassName& name : outline.classes) built.insert(canonical_name(name.qualified()).value_or(""));
  for (const std::string& written : classes) {
    const std::string name = canonical_name(written).value_or("");
    if (outline.has_template_for(name) && built.insert(name).second)
      parts.push_back(source.build({instance_name(name)}));
  }
  return pack_archive(parts);
}

}  // namespace

std::vector<std::string> libraries_in(std::string_view archive, const std::string& name) {
  std::optional<std::vector<std::string>> parts = unpack_archive(archive);
  if (!parts || parts->empty()) {
    fail("{}: the file is damaged; make it again with `plait codelets`", name);
  }
  if (parts->front() != label()) {
    fail("{}: the file is for {:?}, but this is {:?}; make it again with `plait codelets`", name,
         parts->front().substr(0, 80), label());
  }
  parts->erase(parts->begin());
  return std::move(*parts);
}

}  // namespace plait::codelets

void plait::compile_codelets(const std::vector<std::filesystem::path>& sources,
                             const std::filesystem::path& output, const CodeletOptions& options) {
  if (sources.empty()) fail("there are no sources to compile into {}", output.string());
  std::vector<std::string> parts = {codelets::label()};
  for (const std::filesystem::path& path : sources) {
    std::error_code absent;
    if (std::filesystem::equivalent(path, output, absent)) {
      fail("{}: the output would replace this source", path.string());
    }
    const MappedFile file(path);
    if (is_archive(file.bytes())) fail("{}: this is compiled already; give its source", path.string());
    const codelets::Code code = codelets::code_in(file);
    const codelets::Source source(code, {options, codelets::Cpu::baseline}, std::nullopt);
    parts.push_back(source.build(source.outline().classes));
    if (source.outline().classes.empty()) {
      fail("{}: there is no vertex class; a template needs a line such as `template class Scale<float>;`",
           path.string());
    }
  }
  write_file(output, {pack_archive(parts)});
}

std::string plait::archive_codelets(const std::filesystem::path& file,
                                    const std::vector<std::string>& classes, const CodeletOptions& options) {
  const MappedFile mapped(file);
  if (is_archive(mapped.bytes())) return std::string(mapped.bytes());
  return codelets::archive_of(codelets::code_in(mapped), classes, options);
}

std::string plait::archive_codelet_source(const std::string& source, const std::vector<std::string>& classes,
                                          const CodeletOptions& options) {
  return is_archive(source) ? source : codelets::archive_of(codelets::code_in(source), classes, options);
}

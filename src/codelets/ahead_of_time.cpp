// A file of compiled codelets is an archive of a label, then a shared library for each source.
#include "codelets/ahead_of_time.hpp"

#include <sys/utsname.h>

#include "base/fail.hpp"
#include "base/write_file.hpp"
#include "cache/archive.hpp"
#include "codelets/embedded/plait/abi.hpp"
#include "codelets/source.hpp"

namespace plait::codelets {
namespace {

std::string label() {
  utsname system{};
  uname(&system);
  return fmt::format("codelet format {} on {}", abi::kVersion, system.machine);
}

}  // namespace

std::vector<std::string> libraries_in(const MappedFile& file) {
  std::optional<std::vector<std::string>> parts = unpack_archive(file.bytes());
  if (!parts || parts->empty()) {
    fail("{}: the file is damaged; make it again with `plait codelets`", file.path().string());
  }
  if (parts->front() != label()) {
    fail("{}: the file is for {:?}, but this is {:?}; make it again with `plait codelets`",
         file.path().string(), parts->front().substr(0, 80), label());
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

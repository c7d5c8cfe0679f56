#include "codelets/catalog.hpp"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "cache/archive.hpp"
#include "codelets/ahead_of_time.hpp"
#include "codelets/library.hpp"
#include "codelets/source.hpp"
#include "codelets/stub.hpp"
#include "codelets/type_name.hpp"

namespace plait::codelets {
namespace {

/// The classes of one source.
class Unit {
 public:
  Unit(std::string identity, std::string_view image, Source source)
      : identity_(std::move(identity)), source_(std::move(source)) {
    libraries_.emplace_back(image, source_->portable());
  }
  Unit(std::string identity, std::string_view image) : identity_(std::move(identity)) {
    libraries_.emplace_back(image, nullptr);
  }

  const std::string& identity() const { return identity_; }
  bool is_precompiled() const { return !source_; }

  /// Returns null if the name is not this unit's.
  std::shared_ptr<const VertexClass> find(const std::string& name) {
    for (Library& library : libraries_) {
      if (auto found = library.find(name)) return found;
    }
    if (!source_ || !source_->outline().has_template_for(name)) return nullptr;
    const std::string image = with_context([&] { return fmt::format("vertex class {:?}", name); },
                                           [&] { return source_->build({instance_name(name)}); });
    return libraries_.emplace_back(image, source_->portable()).find(name);
  }

  void list_names(std::set<std::string>& names) const {
    for (std::string& name : libraries_.front().names()) names.insert(std::move(name));
    if (!source_) return;
    for (const ClassName& name : source_->outline().templates) names.insert(name.qualified() + "<...>");
  }

 private:
  std::string identity_;
  std::optional<Source> source_;
  std::vector<Library> libraries_;  ///< The source's own, then one for each instance of a template.
};

}  // namespace

struct Catalog::Impl {
  std::list<Unit> units;  ///< The newest first, since its classes hide older ones of the same name.
  std::unordered_map<std::string, std::shared_ptr<const VertexClass>> found;

  template <class... Args>
  void add(const std::string& identity, Args&&... args) {
    const auto known = std::ranges::find(units, identity, &Unit::identity);
    if (known == units.end()) {
      units.emplace_front(identity, std::forward<Args>(args)...);
    } else {
      units.splice(units.begin(), units, known);
    }
    found.clear();
  }

  void add_code(const Code& code, const CodeletOptions& options) {
    Source source(code, {options, Cpu::native}, DiskCache::open("codelets"));
    const std::string image = source.build(source.outline().classes);
    add(digest({source.identity(), image}), image, std::move(source));
  }

  void add_archive(std::string_view archive, const std::string& name) {
    for (const std::string& image : libraries_in(archive, name)) add(digest({image}), image);
  }

  [[noreturn]] void fail_unknown(const std::string& name) const {
    if (units.empty()) fail("there is no vertex class {:?}: the graph has no codelets yet", name);
    std::set<std::string> names;
    for (const Unit& unit : units) unit.list_names(names);
    if (names.empty()) fail("there is no vertex class {:?}: the codelets derive no class from Vertex", name);
    const bool is_instance = name.find('<') != std::string::npos;
    fail("there is no vertex class {:?}; the codelets have {}{}", name, fmt::join(names, ", "),
         is_instance && std::ranges::any_of(units, &Unit::is_precompiled)
             ? ". Those compiled ahead of time have only the instances that their sources name"
             : "");
  }
};

Catalog::Catalog() : impl_(std::make_unique<Impl>()) {}
Catalog::~Catalog() = default;

void Catalog::add_file(const std::filesystem::path& file, const CodeletOptions& options) {
  const MappedFile mapped(file);
  if (!is_archive(mapped.bytes())) return impl_->add_code(code_in(mapped), options);
  impl_->add_archive(mapped.bytes(), file.string());
}

void Catalog::add_source(const std::string& source, const CodeletOptions& options) {
  if (!is_archive(source)) return impl_->add_code(code_in(source), options);
  impl_->add_archive(source, "<string>");
}

std::shared_ptr<const VertexClass> Catalog::find(const std::string& name) {
  if (const auto known = impl_->found.find(name); known != impl_->found.end()) return known->second;
  const std::optional<std::string> canonical = canonical_name(name);
  if (!canonical) fail("{:?} is not the name of a class, such as Dot or ns::Scale<float, 4>", name);
  for (Unit& unit : impl_->units) {
    if (auto found = unit.find(*canonical)) return impl_->found[name] = std::move(found);
  }
  impl_->fail_unknown(name);
}

}  // namespace plait::codelets

#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "ir/vertex_abi.hpp"
#include "plait/codelets.hpp"

namespace plait::codelets {

/// The vertex classes that one Graph knows.
class Catalog {
 public:
  Catalog();
  ~Catalog();

  /// Adds C++ source, or a file made by `compile_codelets`. Adding the same thing again does nothing.
  void add_file(const std::filesystem::path& file, const CodeletOptions& options);
  void add_source(const std::string& source, const CodeletOptions& options);

  /// Returns the class called `name`, which may have namespaces and template arguments. Later calls are
  /// quick, and return the same pointer. It refuses an unknown name, and lists the known ones.
  std::shared_ptr<const VertexClass> find(const std::string& name);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace plait::codelets

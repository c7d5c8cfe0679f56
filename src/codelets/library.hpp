#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codelets/embedded/plait/abi.hpp"
#include "ir/vertex_abi.hpp"

namespace plait::codelets {

/// Compiled codelets, loaded into this process.
class Library {
 public:
  /// `image` is the bytes of a shared library. One that was compiled ahead of time has no `source`.
  Library(std::string_view image, std::shared_ptr<const VertexSource> source);

  /// Returns null if no class has this canonical name. Refuses a class that cannot be a vertex.
  std::shared_ptr<const VertexClass> find(const std::string& name);
  std::vector<std::string> names() const;

 private:
  struct Entry {
    abi::Class compiled;
    std::string compilers_name;
    std::shared_ptr<VertexClass> described;
  };

  std::shared_ptr<const void> code_;
  std::shared_ptr<const VertexSource> source_;
  std::string variable_;
  std::vector<Entry> entries_;
};

}  // namespace plait::codelets

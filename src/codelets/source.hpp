#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/mapped_file.hpp"
#include "cache/disk_cache.hpp"
#include "codelets/compiler.hpp"
#include "codelets/outline.hpp"
#include "ir/vertex_abi.hpp"

namespace plait::codelets {

/// Refuses a file that is not text.
Code code_in(const MappedFile& file);
Code code_in(const std::string& source);

/// The user's code, preprocessed. Whatever is built from it later is untouched by edits to its files.
class Source {
 public:
  Source(const Code& code, Compiler compiler, std::optional<DiskCache> cache);

  /// The identity is equal for sources that compile to the same code.
  const std::string& identity() const { return identity_; }
  const Outline& outline() const { return outline_; }
  const std::shared_ptr<const VertexSource>& portable() const { return portable_; }

  /// The bytes of a shared library with those of `classes` that are vertex classes.
  std::string build(const std::vector<ClassName>& classes) const;

 private:
  Compiler compiler_;
  std::optional<DiskCache> cache_;
  std::string preprocessed_;
  std::string identity_;
  Outline outline_;
  std::shared_ptr<const VertexSource> portable_;
};

}  // namespace plait::codelets

#pragma once

#include "poplar/StringRef.hpp"

namespace poplar {

/// A name for messages and reports.
class DebugContext {
 public:
  DebugContext() = default;
  DebugContext(const char* name) : path_(name) {}
  DebugContext(std::string name) : path_(std::move(name)) {}
  DebugContext(StringRef name) : path_(name.cloneAsString()) {}
  DebugContext(const DebugContext& parent, const std::string& name)
      : path_(parent.path_.empty() ? name : parent.path_ + "/" + name) {}

  const std::string& getPathName() const { return path_; }

 private:
  std::string path_;
};

}  // namespace poplar

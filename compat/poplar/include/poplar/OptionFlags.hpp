#pragma once

#include "poplar/StringRef.hpp"

namespace poplar {

/// Named settings. docs/poplar.md says which are accepted.
class OptionFlags {
 public:
  using OptionFlag = std::pair<std::string, std::string>;
  using initializer_list = std::initializer_list<OptionFlag>;
  using iterator = std::map<std::string, std::string>::const_iterator;

  OptionFlags() = default;
  OptionFlags(initializer_list flags) { set(flags); }

  void set(StringRef option, StringRef value) { values_[option.cloneAsString()] = value.cloneAsString(); }
  void set(initializer_list flags) {
    for (const OptionFlag& flag : flags) set(flag.first, flag.second);
  }
  StringRef at(StringRef option) const { return values_.at(option.cloneAsString()); }
  void clear() { values_.clear(); }
  iterator begin() const { return values_.begin(); }
  iterator end() const { return values_.end(); }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace poplar

// A guess, from tokens alone, at the classes in some code and at their members. It may guess too much: the
// compiler says which classes are vertices, and which members are fields.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace plait::codelets {

struct ClassName {
  std::vector<std::string> namespaces;  ///< Outermost first. An unnamed one is empty.
  std::string spelling;                 ///< As written there, with any template arguments.

  std::string qualified() const;
  /// Returns the name without namespaces or template arguments.
  std::string stem() const;
};

struct Outline {
  /// Classes with a base, and explicit instantiations, that are declared in a namespace.
  std::vector<ClassName> classes;
  /// Class templates with a base that are declared in a namespace.
  std::vector<ClassName> templates;
  /// The words in each class that look like the names of data members, by the class's stem.
  std::map<std::string, std::set<std::string>> members;
  /// The stems of the classes that may inherit members.
  std::set<std::string> heirs;

  std::set<std::string> possible_members(const ClassName& name) const;
  /// Whether a canonical name is that of an instance of one of the templates.
  bool has_template_for(const std::string& name) const;
};

Outline outline_of(std::string_view preprocessed_code);

}  // namespace plait::codelets

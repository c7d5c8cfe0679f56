#include "codelets/outline.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "codelets/tokens.hpp"

namespace plait::codelets {
namespace {

using Tokens = std::span<const std::string_view>;

/// The code from the first token to the last, as it was written.
std::string text_of(Tokens tokens) {
  return tokens.empty() ? "" : std::string(tokens.front().begin(), tokens.back().end());
}

bool starts_with(Tokens tokens, std::initializer_list<std::string_view> words) {
  return tokens.size() >= words.size() && std::ranges::equal(tokens.first(words.size()), words);
}

/// The position after the bracket that closes the one at `open`.
std::size_t skip_brackets(Tokens tokens, std::size_t open) {
  int depth = 0;
  do {
    if (is_one_of(tokens[open], {"(", "[", "{"})) ++depth;
    if (is_one_of(tokens[open], {")", "]", "}"})) --depth;
  } while (++open < tokens.size() && depth > 0);
  return open;
}

/// What follows `class` or `struct` in a definition or an explicit instantiation.
struct ClassHead {
  Tokens name;
  Tokens bases;
};

std::optional<ClassHead> class_head(Tokens head) {
  for (std::size_t key = head.size(); key-- > 0;) {
    if (!is_one_of(head[key], {"class", "struct", "union"})) continue;
    if (key > 0 && head[key - 1] == "enum") break;
    const Tokens rest = head.subspan(key + 1);
    const std::size_t colon = std::ranges::find(rest, ":") - rest.begin();
    Tokens name = rest.first(colon);
    if (name.size() > 1 && name.back() == "final") name = name.first(name.size() - 1);
    // Anything else is a template's parameter, or the type of a variable or a function.
    const bool is_name = name.size() <= 1 || (is_one_of(name[1], {"<", "::"}) && name.back() != ")") ||
                         (name[0] == "::" && name.back() == ">");
    if (is_name) return ClassHead{name, rest.subspan(std::min(colon + 1, rest.size()))};
  }
  return std::nullopt;
}

class Scanner {
 public:
  explicit Scanner(Tokens tokens) : tokens_(tokens) {}

  Outline scan() {
    while (next_ < tokens_.size()) {
      const std::string_view token = tokens_[next_];
      if (token == "{") {
        open_brace();
      } else if (token == "}" || token == ";") {
        if (token == ";") note_instantiation();
        if (token == "}" && !scopes_.empty()) scopes_.pop_back();
        head_.clear();
        ++next_;
      } else {
        extend_head();
      }
    }
    return std::move(outline_);
  }

 private:
  /// A namespace, a class or an `extern "C"` block. All other braces are skipped.
  struct Scope {
    std::vector<std::string> namespaces;
    std::optional<std::string> class_stem;
  };

  Scope scope() const { return scopes_.empty() ? Scope{} : scopes_.back(); }
  std::string_view token_at(std::size_t index) const { return index < tokens_.size() ? tokens_[index] : ""; }

  /// The head of a declaration leaves out attributes, and all that is inside brackets.
  void extend_head() {
    const std::string_view token = tokens_[next_];
    if (token == "[") {
      next_ = skip_brackets(tokens_, next_);
    } else if (is_one_of(token, {"alignas", "__attribute__"}) && token_at(next_ + 1) == "(") {
      next_ = skip_brackets(tokens_, next_ + 1);
    } else if (token == "(") {
      next_ = skip_brackets(tokens_, next_);
      head_.push_back(tokens_[next_ - 1]);
    } else {
      head_.push_back(token);
      const bool ends_declarator =
          is_one_of(token_at(++next_), {";", ",", "=", "{", "[", "alignas", "__attribute__"});
      if (!ends_declarator || !is_identifier(token)) return;
      if (const auto stem = scope().class_stem) outline_.members[*stem].emplace(token);
    }
  }

  void open_brace() {
    Scope inner = scope();
    const std::size_t end = skip_brackets(tokens_, next_);
    if (const auto keyword = std::ranges::find(head_, "namespace"); keyword != head_.end()) {
      if (keyword + 1 == head_.end()) inner.namespaces.emplace_back();
      for (const std::string_view word : std::span(keyword + 1, head_.end())) {
        if (!is_one_of(word, {"::", "inline"})) inner.namespaces.emplace_back(word);
      }
    } else if (is_one_of(token_at(end), {",", ">", "&", "|", "."})) {  // these braces are in an expression
      next_ = end;
      return;
    } else if (const std::optional<ClassHead> found = class_head(head_)) {
      // The members of an unnamed union belong to the class around it.
      if (!found->name.empty() || !inner.class_stem) inner.class_stem = note_class(*found);
    } else if (head_.size() != 2 || head_[0] != "extern") {
      head_.clear();
      next_ = end;
      return;
    }
    scopes_.push_back(std::move(inner));
    head_.clear();
    ++next_;
  }

  /// Returns the stem.
  std::string note_class(const ClassHead& found) {
    ClassName name = {scope().namespaces, text_of(found.name)};
    std::string stem = name.stem();
    const auto has_no_members = [](std::string_view word) {
      return is_one_of(word, {"public", "::", "plait", "poplar", "Vertex", "MultiVertex"});
    };
    if (!std::ranges::all_of(found.bases, has_no_members)) outline_.heirs.insert(stem);

    // A qualified name may be that of a private class.
    const bool is_qualified = found.name.size() > 1 && found.name[1] == "::";
    if (found.bases.empty() || found.name.empty() || is_qualified || scope().class_stem) return stem;
    if (starts_with(head_, {"template"}) && !starts_with(head_, {"template", "<", ">"})) {
      outline_.templates.push_back({name.namespaces, stem});
    } else {
      outline_.classes.push_back(std::move(name));
    }
    return stem;
  }

  void note_instantiation() {
    if (!starts_with(head_, {"template", "class"}) && !starts_with(head_, {"template", "struct"})) return;
    if (head_.back() != ">") return;
    outline_.classes.push_back({scope().namespaces, text_of(Tokens(head_).subspan(2))});
  }

  Tokens tokens_;
  std::size_t next_ = 0;
  std::vector<std::string_view> head_;
  std::vector<Scope> scopes_;
  Outline outline_;
};

}  // namespace

std::string ClassName::qualified() const {
  if (spelling.starts_with("::")) return spelling;
  std::string name;
  for (const std::string& outer : namespaces) name += outer.empty() ? "" : outer + "::";
  return name + spelling;
}

std::string ClassName::stem() const {
  const std::vector<std::string_view> tokens =
      tokenize(std::string_view(spelling).substr(0, spelling.find('<')));
  return tokens.empty() ? "" : std::string(tokens.back());
}

std::set<std::string> Outline::possible_members(const ClassName& name) const {
  const std::string stem = name.stem();
  const bool may_inherit = heirs.contains(stem);
  std::set<std::string> names;
  for (const auto& [owner, words] : members) {
    if (may_inherit || owner == stem) names.insert(words.begin(), words.end());
  }
  return names;
}

bool Outline::has_template_for(const std::string& name) const {
  return std::ranges::any_of(
      templates, [&](const ClassName& known) { return name.starts_with(known.qualified() + '<'); });
}

Outline outline_of(std::string_view preprocessed_code) {
  const std::vector<std::string_view> tokens = tokenize(preprocessed_code);
  return Scanner(tokens).scan();
}

}  // namespace plait::codelets

// A Graph as text for people and their tools, made from its journal.
#include "state.hpp"

namespace poplar {
namespace {

using detail::Access;
using Entry = detail::Reader::Entry;

/// A string of JSON, which Graphviz reads too.
std::string in_quotes(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      result += {'\\', 'u', '0', '0', kDigits[letter / 16], kDigits[letter % 16]};
      continue;
    }
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

template <class T>
std::string json_list(const std::vector<T>& elements) {
  std::string text;
  for (const T& element : elements) {
    if (!text.empty()) text += ", ";
    if constexpr (std::is_integral_v<T>) {
      text += std::to_string(element);
    } else {
      text += in_quotes(element);
    }
  }
  return '[' + text + ']';
}

std::string journal_of(const Graph& graph) {
  detail::Journal& journal = *Access::handle(graph)->origin.journal;
  const std::scoped_lock lock(journal.mutex);
  return journal.values.bytes;
}

std::vector<std::size_t> entries_of(const Graph& graph, const program::Program& program) {
  std::vector<std::size_t> entries;
  for (const auto& step : Access::steps(program)) {
    if (step->origin.journal != Access::handle(graph)->origin.journal)
      detail::fail<poplar_error>("the Program belongs to a different Graph");
    entries.push_back(step->origin.entry);
  }
  return entries;
}

/// Boxes are work and ellipses are storage. An edge says that one uses the other.
class Drawing {
 public:
  Drawing(const Graph& graph, ArrayRef<program::Program> programs)
      : bytes_(journal_of(graph)),
        entries_(detail::Reader(bytes_).entries()),
        is_used_(entries_.size(), programs.empty()) {
    for (const program::Program& program : programs) {
      for (const std::size_t entry : entries_of(graph, program)) is_used_[entry] = true;
    }
    // Ops may be added to a set after the step that executes it was made, so this takes two rounds.
    for (int round = 0; round < 2; ++round) {
      for (std::size_t i = entries_.size(); i-- > 0;) {
        const Entry& entry = entries_[i];
        if (!is_used_[entry.call == "add_ops" ? entry.made[0] : i]) continue;
        for (const std::size_t made : entry.made) is_used_[made] = true;
      }
    }
  }

  std::string dot(bool merge_vertices) {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (entry.call.starts_with("connect")) {
        const std::size_t vertex = entry.made[0];
        const std::size_t set = entries_[vertex].made[0];
        if (is_used_[set]) join(merge_vertices ? set : vertex, entry, merge_vertices ? "" : entry.texts[0]);
      } else if (entry.call == "vertex" && is_used_[entry.made[0]]) {
        add_node(merge_vertices ? entry.made[0] : i);
      } else if (entry.call == "result" && is_used_[entry.made[0]]) {
        add_edge(entry.made[0], i, "");
      } else if (is_used_[i] && (entry.call.starts_with("op.") || entry.call.starts_with("copy"))) {
        join(i, entry, "");
      }
    }
    std::string text = "graph {\n";
    for (const std::string& line : lines_) text += "  " + line + ";\n";
    return text + "}\n";
  }

 private:
  static bool is_storage(const Entry& entry) {
    return entry.call == "variable" || entry.call == "constant" || entry.call == "result";
  }

  void add_node(std::size_t i) {
    const Entry& entry = entries_[i];
    const std::string_view label =
        entry.texts.empty() || entry.texts[0].empty() ? entry.call : entry.texts[0];
    lines_.insert(std::to_string(i) + " [label=" + in_quotes(label) +
                  (is_storage(entry) ? "]" : ", shape=box]"));
  }

  void add_edge(std::size_t work, std::size_t storage, std::string_view label) {
    add_node(work);
    add_node(storage);
    lines_.insert(std::to_string(work) + " -- " + std::to_string(storage) + " [label=" + in_quotes(label) +
                  ']');
  }

  /// Joins `work` to the storage under the tensors that `user` names.
  void join(std::size_t work, const Entry& user, std::string_view label) {
    std::set<std::size_t> seen;
    for (std::vector<std::size_t> pending = user.made; !pending.empty();) {
      const std::size_t i = pending.back();
      pending.pop_back();
      if (!seen.insert(i).second) continue;
      if (is_storage(entries_[i])) add_edge(work, i, label);
      if (entries_[i].call.starts_with("view."))
        pending.insert(pending.end(), entries_[i].made.begin(), entries_[i].made.end());
    }
  }

  std::string bytes_;
  std::vector<Entry> entries_;
  std::vector<bool> is_used_;
  std::set<std::string> lines_;
};

}  // namespace

void detail::write_json(const Graph& graph, ArrayRef<program::Program> programs, std::ostream& out) {
  const std::string bytes = journal_of(graph);
  const char* separator = "\n";
  out << R"({"version": 1, "calls": [)";
  for (const Entry& entry : Reader(bytes).entries()) {
    out << std::exchange(separator, ",\n") << R"({"call": )" << in_quotes(entry.call) << R"(, "uses": )"
        << json_list(entry.made) << R"(, "texts": )" << json_list(entry.texts) << R"(, "numbers": )"
        << json_list(entry.numbers) << '}';
  }
  out << "\n], \"programs\": [";
  separator = "";
  for (const program::Program& program : programs)
    out << std::exchange(separator, ", ") << json_list(entries_of(graph, program));
  out << "]}\n";
}

void Graph::outputVertexGraph(std::ostream& out, ArrayRef<program::Program> programs) const {
  out << Drawing(*this, programs).dot(false);
}

void Graph::outputComputeGraph(std::ostream& out, ArrayRef<program::Program> programs) const {
  out << Drawing(*this, programs).dot(true);
}

}  // namespace poplar

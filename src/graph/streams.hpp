#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <string>

#include "runtime/executor.hpp"

namespace plait::graph {

/// The host's side of an Engine's streams: FIFOs, printing, and named reads and writes.
class Streams {
 public:
  explicit Streams(runtime::Executor& executor);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  void connect(const std::string& name, const Array& buffer);
  void connect(const std::string& name, std::function<void(const Array&)> callback);
  void print_to(std::ostream& out) { out_ = &out; }

  Array read(const std::string& name);
  void write(const std::string& name, const Array& values);

  /// Refuses a program that is not one of the user's, or that has a stream with no other end.
  void check_connected(std::size_t program) const;

 private:
  using Index = std::map<std::string, std::size_t>;

  const ir::Stream& stream(std::size_t index) const { return executor_->plan()->streams[index]; }
  void run_host_program(std::size_t program, const Array& array);

  runtime::Executor* executor_;
  std::ostream* out_;
  Index fifos_;   // from names to streams
  Index reads_;   // from names to programs
  Index writes_;  // from names to programs
};

/// The text of a tensor, such as `[1.0000000 1.5000000]`, with a line for each innermost row of a tensor of
/// higher rank.
std::string format_tensor(const Array& array);

}  // namespace plait::graph

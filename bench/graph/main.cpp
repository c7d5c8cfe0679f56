// Sets up one workload in a fresh process, and runs it in one burst.
//
// Standard input is the float32 elements to start from. Standard output is a line with the seconds and the
// peak bytes of the set-up and the seconds of the best run, and then the float32 elements of the first run's
// answer.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <limits>
#include <map>
#include <plait/error.hpp>
#include <sstream>
#include <string>

#include "workloads.hpp"

namespace {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Not getrusage, whose figure starts from that of the parent process.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return 1024 * kibibytes;
  }
  throw plait::MachineError("/proc/self/status does not give the peak memory");
}

plait::Array read_floats(std::istream& in) {
  std::ostringstream text;
  text << in.rdbuf();
  const std::string_view bytes = text.view();
  plait::Array array = plait::Array::zeros(plait::DType::float32, {std::ssize(bytes) / 4});
  bytes.copy(static_cast<char*>(array.mutable_data()), array.size_bytes());
  return array;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, decltype(&bench::many_vertices)> set_ups = {
      {"many-vertices", bench::many_vertices},   {"repeated-vertex", bench::repeated_vertex},
      {"repeated-op", bench::repeated_op},       {"plait-stencil", bench::plait_stencil},
      {"openmp-stencil", bench::openmp_stencil},
  };
  if (argc != 6 || !set_ups.contains(argv[1])) {
    throw plait::InputError("usage: graph_bench WORKLOAD SIZE STEPS THREADS BURST_SECONDS");
  }
  std::ios::sync_with_stdio(false);

  bench::Workload workload;
  const double set_up_seconds = seconds_of(
      [&] { workload = set_ups.at(argv[1])(std::stoll(argv[2]), std::stoll(argv[3]), std::stoi(argv[4])); });
  const std::int64_t set_up_bytes = peak_resident_bytes();

  workload.load(read_floats(std::cin));
  workload.run();
  const plait::Array first = workload.answer();
  const std::string answer(static_cast<const char*>(first.data()), first.size_bytes());

  double best = std::numeric_limits<double>::infinity();
  for (double left = std::stod(argv[5]); left > 0;) {
    const double seconds = seconds_of(workload.run);
    best = std::min(best, seconds);
    left -= seconds;
  }
  std::cout << set_up_seconds << ' ' << set_up_bytes << ' ' << best << '\n' << answer;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

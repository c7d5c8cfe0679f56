#include "codelets/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>
#include <tuple>

#include "base/fail.hpp"
#include "base/interruption.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(std::vector<std::string>& arguments, const fs::path& input, const fs::path& output) {
  // What a compiler leaves when it is killed goes with the folder of its output.
  std::vector<std::string> environment = {"LC_ALL=C", "TMPDIR=" + output.parent_path().string()};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    if (!setting.starts_with("LC_ALL=") && !setting.starts_with("TMPDIR=")) environment.emplace_back(setting);
  }
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(environment);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  // A compiler waits for children of its own, which it could not do if it inherited an ignored SIGCHLD.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &files, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail_machine("cannot run " + arguments[0], error);
  return child;
}

/// Returns its status. If the wait is interrupted, the child is ended.
int wait_for(pid_t child) {
  constexpr std::chrono::milliseconds kNap{2};
  int status = 0;
  const auto has_ended = [&](int how) {
    const pid_t ended = waitpid(child, &status, how);
    return ended > 0 || (ended < 0 && errno != EINTR);
  };
  try {
    while (!has_ended(Interruption::current() != nullptr ? WNOHANG : 0)) {
      poll_interruption();
      std::this_thread::sleep_for(kNap);
    }
  } catch (...) {
    kill(child, SIGKILL);
    while (!has_ended(0)) {
    }
    throw;
  }
  return status;
}

}  // namespace

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? std::optional(name) : std::nullopt;
  std::string folders = environment_variable("PATH");
  if (folders.empty()) folders = "/usr/bin:/bin";
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = folders.find(':', begin);
    fs::path file = fs::path(folders.substr(begin, end - begin)) / name;
    if (is_program(file)) return file;
  }
  return std::nullopt;
}

Outcome run_program(std::vector<std::string> arguments, std::string_view input,
                    const TemporaryFolder& scratch) {
  const fs::path messages = scratch.write("messages", "");
  const int status = wait_for(spawn(arguments, scratch.write("input", input), messages));
  if (WIFSIGNALED(status)) {
    // A terminal's Ctrl-C reaches the child too.
    if (Interruption* interruption = Interruption::current()) interruption->check_now();
    throw MachineError(fmt::format("{} was killed by signal {}", arguments[0], WTERMSIG(status)));
  }
  return {WEXITSTATUS(status) != 0, read_file(messages).value_or("")};
}

}  // namespace plait::codelets

#include <csignal>
#include <exception>
#include <new>
#include <variant>

#include "cli/common/job.hpp"
#include "cli/common/output.hpp"

void plait::cli::execute(const Show& command) { print(command.text); }

namespace {

namespace cli = plait::cli;

int run(int argc, char** argv) {
  constexpr int kMachineFailed = 1;
  constexpr int kBadInput = 2;
  constexpr int kNoTrustworthyAnswer = 3;

  const auto command = [&] {
    const cli::Invocation parsed = cli::parse_arguments(argc, argv);
    cli::check_same_on_all_ranks(parsed);
    cli::check_overwrites(parsed);
    std::visit([](const auto& each) { cli::execute(each); }, parsed.command);
  };
  try {
    const std::string_view name = argc > 1 ? argv[1] : "";
    if (name == "solve" || name == "infer") {
      cli::run_as_job(command);
    } else {
      command();
    }
    return 0;
  } catch (const plait::InputError& error) {
    cli::notify("error", error.what());
    return kBadInput;
  } catch (const cli::Untrusted& verdict) {
    cli::notify("warning", verdict.advice);
    return kNoTrustworthyAnswer;
  } catch (const cli::ReaderLeft&) {
    return kMachineFailed;
  } catch (const std::bad_alloc&) {
    cli::notify("error", "out of memory");
    return kMachineFailed;
  } catch (const std::exception& error) {
    cli::notify("error", error.what());
    return kMachineFailed;
  }
}

}  // namespace

int main(int argc, char** argv) {
  // A failed write is then an error like any other, which leaves no temporary file behind.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = run(argc, argv);
  cli::meet_ranks();  // or the launcher might end rank 0 before it has said what went wrong
  return status;
}

#include <csignal>
#include <exception>
#include <new>
#include <variant>

#include "commands.hpp"
#include "console.hpp"
#include "plait/error.hpp"

void plait::cli::execute(const Show& command) { print(command.text); }

int main(int argc, char** argv) {
  namespace cli = plait::cli;
  constexpr int kMachineFailed = 1;
  constexpr int kBadInput = 2;
  constexpr int kNoTrustworthyAnswer = 3;

  // A failed write is then an error like any other, which leaves no draft behind.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    std::visit([](const auto& command) { cli::execute(command); }, cli::parse_arguments(argc, argv));
    return 0;
  } catch (const plait::InputError& error) {
    cli::report("error", error.what());
    return kBadInput;
  } catch (const cli::Untrusted& verdict) {
    cli::report("warning", verdict.advice);
    return kNoTrustworthyAnswer;
  } catch (const cli::ReaderLeft&) {
    return kMachineFailed;
  } catch (const std::bad_alloc&) {
    cli::report("error", "out of memory");
    return kMachineFailed;
  } catch (const std::exception& error) {
    cli::report("error", error.what());
    return kMachineFailed;
  }
}

#include "check.hpp"

int main(int argc, char** argv) {
  CHECK(argc == 2 && programs().contains(argv[1]));
  programs().at(argv[1])();
}

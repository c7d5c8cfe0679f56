#include "codelets/variables.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "codelets/tokens.hpp"

namespace plait::codelets {

std::string find_variable(std::string_view image) {
  const auto read = [&]<class T>(T value, std::size_t offset) {
    image.substr(std::min(offset, image.size())).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  };
  const auto file = read(Elf64_Ehdr{}, 0);
  const auto section = [&](std::size_t number) {
    return read(Elf64_Shdr{}, file.e_shoff + number * file.e_shentsize);
  };
  const auto name_in = [&](std::size_t strings, std::size_t offset) {
    const std::string_view rest = image.substr(std::min(section(strings).sh_offset + offset, image.size()));
    return rest.substr(0, rest.find('\0'));
  };
  // The stub, the standard library and the C runtime have variables too.
  const auto is_users = [](std::string_view name) {
    return std::ranges::none_of(std::initializer_list<std::string_view>{"_ZN5plait", "_ZZN5plait", "_ZGV",
                                                                        "_ZSt", "DW.", "completed.", "__"},
                                [&](std::string_view prefix) { return name.starts_with(prefix); });
  };

  for (std::size_t number = 0; number < file.e_shnum; ++number) {
    const Elf64_Shdr table = section(number);
    if (table.sh_type != SHT_SYMTAB) continue;
    for (std::size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read(Elf64_Sym{}, table.sh_offset + at);
      if (symbol.st_size == 0 || symbol.st_shndx >= file.e_shnum) continue;
      const std::string_view home = name_in(file.e_shstrndx, section(symbol.st_shndx).sh_name);
      const std::string_view name = name_in(table.sh_link, symbol.st_name);
      if (is_one_of(home, {".data", ".bss", ".tdata", ".tbss"}) && is_users(name)) return std::string(name);
    }
    return "";
  }
  return "?";
}

}  // namespace plait::codelets

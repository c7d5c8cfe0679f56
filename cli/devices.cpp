#include "plait/devices.hpp"

#include "commands.hpp"
#include "console.hpp"

namespace plait::cli {

void execute(const Devices& command) {
  Table table("<<");
  std::vector<Json> list;
  for (const auto& [name, description] : devices()) {
    table.add({name, description});
    list.push_back(Json::object({{"name", name}, {"description", description}}));
  }
  Result{table.text(), Json::object({{"devices", list}})}.print(command.json);
}

}  // namespace plait::cli

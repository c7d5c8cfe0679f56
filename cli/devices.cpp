#include "plait/devices.hpp"

#include "cli/commands.hpp"
#include "cli/common/console.hpp"

namespace plait::cli {

void execute(const Devices& command) {
  Table table("<<");
  const auto list = [&](const std::vector<DeviceInfo>& devices, const std::string& preface) {
    std::vector<Json> entries;
    for (const auto& [name, description] : devices) {
      table.add({name, preface + description});
      entries.push_back(Json::object({{"name", name}, {"description", description}}));
    }
    return entries;
  };
  const Json json = Json::object(
      {{"devices", list(devices(), "")}, {"missing", list(missing_devices(), "not available: ")}});
  Result{table.text(), json}.print(command.json);
}

}  // namespace plait::cli

#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/log/check.h"

namespace shardplan {

// An empty folder that goes with this object.
class ScratchFolder {
 public:
  ScratchFolder() { PCHECK(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string Path(const std::string& name = "") const { return path_ + "/" + name; }

  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
    CHECK(std::ofstream(Path(name)) << text);
    return Path(name);
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "shardplan-XXXXXX";
};

}  // namespace shardplan

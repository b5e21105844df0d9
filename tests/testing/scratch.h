#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/log/check.h"

namespace shardplan {

// A temporary folder, removed with this object.
class Scratch {
 public:
  Scratch() { PCHECK(mkdtemp(folder_.data()) != nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view contents) const {
    CHECK(std::ofstream(Path(name), std::ios::binary) << contents);
    return Path(name);
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "shardplan-XXXXXX";
};

}  // namespace shardplan

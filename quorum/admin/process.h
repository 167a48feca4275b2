#pragma once

// What the kernel knows of this process. A figure that cannot be had is 0.

#include <cstdint>
#include <filesystem>
#include <string>

namespace qfs::admin {

size_t open_files();
size_t max_open_files();
size_t resident_bytes();
size_t machine_memory_bytes();
double cpu_seconds();
std::string user_name();

uint64_t directory_bytes(const std::filesystem::path& directory);
uint64_t free_bytes(const std::filesystem::path& directory);

}  // namespace qfs::admin

find_package(nlohmann_json REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)

quorumfs_library(admin
  SOURCES commands.cpp facts.cpp http.cpp metrics.cpp pages.cpp process.cpp version.cpp
          words.cpp
  USES qfs_config qfs_replica nlohmann_json::nlohmann_json PkgConfig::PROMETHEUS fmt::fmt)

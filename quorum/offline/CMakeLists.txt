pkg_check_modules(unpackers REQUIRED IMPORTED_TARGET GLOBAL snappy zlib)
quorumfs_library(offline
  SOURCES apache_export.cpp apache_import.cpp apache_input.cpp apache_replay.cpp job.cpp
          member_data.cpp
  USES qfs_replica PkgConfig::unpackers)

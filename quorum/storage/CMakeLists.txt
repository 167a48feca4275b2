pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
quorumfs_library(storage
  SOURCES direct_buffer.cpp format.cpp janitor.cpp log.cpp manifest.cpp posix_disk.cpp recovery.cpp
          segment.cpp snapshot.cpp store.cpp
  USES qfs_wire fmt::fmt PkgConfig::isal PkgConfig::zstd)

quorumfs_library(vfs
  SOURCES announcer.cpp attributes.cpp cache.cpp cache_fetch.cpp cache_upkeep.cpp change_mode.cpp
          committer.cpp core.cpp create_mode.cpp directories.cpp directories_move.cpp drafts.cpp
          event_streams.cpp files.cpp files_open.cpp handle.cpp kernel.cpp last_close.cpp locks.cpp
          names.cpp node.cpp permissions.cpp processes.cpp session.cpp task.cpp vfs.cpp
  USES qfs_client OpenSSL::Crypto spdlog::spdlog)
# The files share most of their headers, which take longer to compile than they do.
set_target_properties(qfs_vfs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9)
# In a coroutine's loop, GCC 12's vectoriser can use a value before it has been loaded.
target_compile_options(qfs_vfs PUBLIC -fno-tree-vectorize)

quorumfs_library(ctl
  SOURCES arguments.cpp commands.cpp context.cpp guard.cpp line_editor.cpp output.cpp shell.cpp
          bench_verbs.cpp ensemble_verbs.cpp node_verbs.cpp quota_verbs.cpp run_verbs.cpp
          offline_verbs.cpp status_verbs.cpp subtree_verbs.cpp watch_verbs.cpp
  USES qfs_client qfs_offline qfs_load edit)

add_executable(quorumctl main.cpp)
target_link_libraries(quorumctl PRIVATE qfs_ctl)

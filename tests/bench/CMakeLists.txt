add_executable(quorumfs-load load_main.cpp)
target_link_libraries(quorumfs-load PRIVATE qfs_client qfs_load)

add_library(slow_sync MODULE slow_sync.cpp)
set_target_properties(slow_sync PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY
                                                     ${PROJECT_BINARY_DIR}/bin)

add_custom_target(load_tools DEPENDS quorumfs-load slow_sync)

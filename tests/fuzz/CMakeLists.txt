quorumfs_library(fuzz
  SOURCES client_frames.cpp files.cpp peer_messages.cpp zoo_cfg.cpp
  USES qfs_config qfs_memory_disk qfs_replica)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(fuzz_examples examples.cpp)
target_link_libraries(fuzz_examples PRIVATE qfs_fuzz)
add_test(NAME fuzz_examples COMMAND fuzz_examples)

add_library(fuzz_entry OBJECT libfuzzer.cpp)
target_link_libraries(fuzz_entry PUBLIC qfs_fuzz)
if(QUORUMFS_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

quorumfs_library(memory_disk SOURCES disk.cpp USES qfs_storage)

add_executable(simulator
  client.cpp ledger.cpp machine.cpp main.cpp nemesis.cpp network.cpp plan.cpp session.cpp stage.cpp
  wiretap.cpp world.cpp)
target_link_libraries(simulator PRIVATE qfs_memory_disk qfs_replica)
set_target_properties(simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME simulator COMMAND simulator --seeds 2000)

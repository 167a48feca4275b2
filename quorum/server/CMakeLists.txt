pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

quorumfs_library(server
  SOURCES audit.cpp certificates.cpp client_sockets.cpp clients.cpp lane.cpp logging.cpp loop.cpp
          net.cpp peer_link.cpp peers.cpp relay.cpp server.cpp side_thread.cpp socket_thread.cpp
          stream.cpp
  USES qfs_admin qfs_config qfs_replica qfs_security qfs_storage PkgConfig::SYSTEMD spdlog::spdlog
       Threads::Threads)

add_executable(quorumd main.cpp)
target_link_libraries(quorumd PRIVATE qfs_server)

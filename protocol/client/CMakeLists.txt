quorumfs_library(client
  SOURCES blocking.cpp client.cpp four_letter.cpp io.cpp lock.cpp options.cpp paths.cpp
          registration.cpp requests.cpp session.cpp session_login.cpp watches.cpp
  USES qfs_security qfs_wire Threads::Threads)

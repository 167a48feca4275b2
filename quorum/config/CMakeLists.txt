quorumfs_library(config
  SOURCES config.cpp dynamic_file.cpp keys.cpp members.cpp properties.cpp security.cpp
  USES qfs_security qfs_wire OpenSSL::Crypto fmt::fmt)

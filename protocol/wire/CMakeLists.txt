quorumfs_library(wire
  SOURCES acl.cpp buffer.cpp error.cpp path.cpp records.cpp
  USES Boost::headers tl::expected)

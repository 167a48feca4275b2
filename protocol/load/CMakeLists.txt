quorumfs_library(load
  SOURCES bulk.cpp coordination.cpp fleet.cpp job.cpp load.cpp meter.cpp nodes.cpp socket.cpp
          throughput.cpp
  USES qfs_security qfs_wire fmt::fmt)

csi_add_module(_streams
  bindings.cpp envelope.cpp motion_meter.cpp packet_queue.cpp resampler.cpp socket_bindings.cpp
  socket_reader.cpp tick_ring.cpp)
target_link_libraries(_streams PRIVATE csi_formats)

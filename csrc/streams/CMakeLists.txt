csi_add_module(_streams
  bindings.cpp motion_meter.cpp packet_queue.cpp resampler.cpp tick_ring.cpp)
target_link_libraries(_streams PRIVATE csi_formats)

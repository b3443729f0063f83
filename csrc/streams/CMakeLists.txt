add_library(csi_streams STATIC
  envelope.cpp motion_meter.cpp packet_queue.cpp resampler.cpp small_captures.cpp
  socket_reader.cpp symptoms.cpp tick_ring.cpp)
set_source_files_properties(symptoms.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno) # to vectorise
target_link_libraries(csi_streams PUBLIC csi_formats)

csi_add_module(_streams bindings.cpp file_bindings.cpp socket_bindings.cpp symptom_bindings.cpp)
target_link_libraries(_streams PRIVATE csi_streams)

add_executable(fuzz_streams EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/fuzz/streams.cpp)
target_link_libraries(fuzz_streams PRIVATE csi_streams)

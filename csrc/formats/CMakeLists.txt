add_library(csi_formats STATIC
  cards/log_decoder.cpp cards/packet.cpp cards/picoscenes.cpp cards/records.cpp
  container.cpp decoder.cpp esp32_rows.cpp frame.cpp nexmon.cpp numbers.cpp table.cpp)

csi_add_module(_packets bindings.cpp)
target_link_libraries(_packets PRIVATE csi_formats)

add_executable(fuzz_formats EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/fuzz/formats.cpp)
target_link_libraries(fuzz_formats PRIVATE csi_formats)

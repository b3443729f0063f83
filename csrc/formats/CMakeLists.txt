add_library(csi_formats STATIC container.cc decoder.cc frame.cc nexmon.cc numbers.cc)

csi_add_module(_packets bindings.cc)
target_link_libraries(_packets PRIVATE csi_formats)

add_executable(fuzz_formats EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/fuzz/formats.cc)
target_link_libraries(fuzz_formats PRIVATE csi_formats)

add_library(csi_formats STATIC container.cc decoder.cc frame.cc nexmon.cc numbers.cc)

csi_add_module(_packets bindings.cc)
target_link_libraries(_packets PRIVATE csi_formats)

# find_package(mslite) gives mslite::mslite, the static library, and mslite::shared.
if(TARGET mslite::mslite)
  return()
endif()
get_filename_component(_mslite_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(mslite::mslite STATIC IMPORTED)
set_target_properties(mslite::mslite PROPERTIES
  IMPORTED_LOCATION "${_mslite_root}/lib/libmslite.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_mslite_root}/include"
  INTERFACE_LINK_LIBRARIES "-Wl,--gc-sections;m;-pthread")

add_library(mslite::shared SHARED IMPORTED)
set_target_properties(mslite::shared PROPERTIES
  IMPORTED_LOCATION "${_mslite_root}/lib/libmslite.so"
  IMPORTED_SONAME libmslite.so
  INTERFACE_INCLUDE_DIRECTORIES "${_mslite_root}/include")

unset(_mslite_root)

find_package(pybind11 CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cc)
pybind11_add_module(_core NO_EXTRAS ${bindings})
oarlock_compile_by_folder(_core)
target_link_libraries(_core PRIVATE oarlock)
target_compile_definitions(_core PRIVATE OARLOCK_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS _core oarlock LIBRARY DESTINATION oarlock)
foreach(plugin oarlock_cuda oarlock_mpi)
  if(TARGET ${plugin})
    install(TARGETS ${plugin} LIBRARY DESTINATION oarlock)
  endif()
endforeach()
# What a user's own operator is compiled against.
install(DIRECTORY ../framework ../operators DESTINATION oarlock/include
  FILES_MATCHING PATTERN "*.h" PATTERN cpu EXCLUDE PATTERN cuda EXCLUDE PATTERN interchange EXCLUDE)

# `cmake --install`: the programs as the component "programs", and the libraries with their headers
# and CMake package as "libraries".
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The programs take along the toolchain's shared libraries, so that they need only the system's.
set(bundle ${CMAKE_INSTALL_LIBDIR}/shardplan)
file(RELATIVE_PATH bundle_from_bin /${CMAKE_INSTALL_BINDIR} /${bundle})
set_target_properties(shardplan shardplan-server PROPERTIES INSTALL_RPATH
                                                            $ORIGIN/${bundle_from_bin})
install(TARGETS shardplan shardplan-server RUNTIME_DEPENDENCY_SET shared_libraries
        COMPONENT programs)
install(RUNTIME_DEPENDENCY_SET shared_libraries DESTINATION ${bundle} COMPONENT programs
        POST_EXCLUDE_REGEXES "^(/usr)?/lib")
# conda-forge's compiler adds its own folder to the search path, unknown to CMake.
foreach(program IN ITEMS shardplan shardplan-server)
  install(
    CODE "file(RPATH_SET
               FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/${program}\"
               NEW_RPATH \"\$ORIGIN/${bundle_from_bin}\")"
    COMPONENT programs)
endforeach()

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/shardplan)
foreach(library IN ITEMS proto grpc core client onnx)
  set_target_properties(shardplan_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS shardplan_${library} EXPORT libraries COMPONENT libraries
          INCLUDES DESTINATION ${headers})
endforeach()
target_compile_features(shardplan_proto INTERFACE cxx_std_23)

file(GLOB public_headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS client/*.h core/*.h)
foreach(header IN LISTS public_headers ITEMS client/onnx/importer.h core/base/cancellation.h
                                             core/base/errors.h core/base/version.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${headers}/${folder} COMPONENT libraries)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/shardplan DESTINATION ${headers} COMPONENT libraries
        FILES_MATCHING PATTERN *.pb.h)
install(DIRECTORY proto/shardplan DESTINATION ${CMAKE_INSTALL_DATADIR}/shardplan/proto
        COMPONENT libraries)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/shardplan)
install(EXPORT libraries NAMESPACE shardplan:: FILE shardplan-targets.cmake DESTINATION ${package}
        COMPONENT libraries)
configure_file(cmake/shardplan-config.cmake.in shardplan-config.cmake @ONLY)
write_basic_package_version_file(shardplan-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/shardplan-config.cmake
              ${PROJECT_BINARY_DIR}/shardplan-config-version.cmake
        DESTINATION ${package} COMPONENT libraries)

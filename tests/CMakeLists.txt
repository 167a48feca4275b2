find_package(GTest REQUIRED)

# One GoogleTest program, NAME_test. Test bodies are not optimised, which halves their build time.
function(quorumfs_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_executable(train_step train_step.cc)
target_link_libraries(train_step PRIVATE tenon::tenon)

add_executable(session_start session_start.cc)
target_link_libraries(session_start PRIVATE tensorflow)
target_link_options(session_start PRIVATE LINKER:--enable-new-dtags)

add_executable(timer timer.cc)
target_link_libraries(timer PRIVATE tenon_internal)

add_executable(peak peak.cc)
target_include_directories(peak PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(peak PRIVATE tenon_internal)
target_compile_options(peak PRIVATE -O3)

add_executable(scale EXCLUDE_FROM_ALL scale.cc)
target_link_libraries(scale PRIVATE tenon_internal)

add_executable(train_step train_step.cc)
target_link_libraries(train_step PRIVATE tenon::tenon)

add_executable(session_start session_start.cc)
target_link_libraries(session_start PRIVATE tensorflow)
target_link_options(session_start PRIVATE LINKER:--enable-new-dtags)

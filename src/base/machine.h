// What the system grants this process.
#pragma once

#include <string>

#include "base/integers.h"

namespace tenon {

/// The bytes of physical memory, or the least limit of the process's control groups if that is
/// less. `root` is the folder that holds "proc" and "sys".
int64_t machine_memory(const std::string& root = "");

/// The bytes of stack that this thread has not used yet. Only a thread's first call is slow.
int64_t stack_left();

}  // namespace tenon

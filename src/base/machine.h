// What the system grants this process.
#pragma once

#include <string>

#include "base/integers.h"

namespace tenon {

/// The bytes of physical memory, or the least limit of the process's control groups if that is
/// less. `root` is the folder that holds "proc" and "sys".
int64_t machine_memory(const std::string& root = "");

/// The cores that this thread may run on, or the least CPU quota of the process's control groups,
/// rounded up to whole cores, if that is less. The quota is read once.
int available_cores();

/// That quota, or INT64_MAX if there is none.
int64_t cpu_quota(const std::string& root = "");

/// The bytes of stack that this thread has not used yet. Only a thread's first call is slow.
int64_t stack_left();

}  // namespace tenon

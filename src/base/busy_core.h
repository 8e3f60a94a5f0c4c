#pragma once

namespace tenon {

/// While one lives, its thread counts as keeping a core busy, and the loops of other threads leave
/// that core alone. A program that makes many runs at once needs this: a loop that has more threads
/// than there are free cores waits for whichever of them the system has set aside.
class BusyCore {
 public:
  BusyCore();
  ~BusyCore();
  BusyCore(const BusyCore&) = delete;
  BusyCore& operator=(const BusyCore&) = delete;
};

}  // namespace tenon

#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>

namespace tenon {

/// Calls `visit` with each target that was built and that this CPU has, the best first, while the
/// kernels are held to it.
inline void for_each_target(const std::function<void(int64_t)>& visit) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_NO_THROW(visit(target));
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace tenon

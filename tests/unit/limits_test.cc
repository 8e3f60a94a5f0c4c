#include "tenon/limits.h"

#include <gmock/gmock.h>
#include <pthread.h>
#include <unistd.h>

#include <filesystem>

#include "base/disk.h"
#include "base/limits.h"
#include "base/machine.h"
#include "tensor/buffer_pool.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Limited : public testing::Test {
 protected:
  void TearDown() override { set_limits({}); }
};

Tensor megabytes(int64_t count) { return uninitialized(DType::kUInt8, {count << 20}); }

void on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_F(Limited, FieldsThatAreLeftOutTakeTheirDefaults) {
  const Limits usual = limits();
  set_limits({.nesting = 3});
  set_limits({.memory_bytes = 64 << 20, .call_depth = 5000});
  EXPECT_EQ(limits().memory_bytes, 64 << 20);
  EXPECT_EQ(limits().call_depth, 5000);
  EXPECT_EQ(limits().nesting, usual.nesting);
  EXPECT_THAT([] { set_limits({.call_depth = 1, .nesting = -1}); },
              ThrowsMessage<Error>(HasSubstr("nesting cannot be -1")));
  EXPECT_EQ(limits().call_depth, 5000);
}

TEST_F(Limited, MemoryIsCountedWhileItsTensorLives) {
  set_limits({.memory_bytes = 100 << 20});
  Tensor first = megabytes(60);
  EXPECT_THAT([] { megabytes(60); }, ThrowsMessage<Error>(HasSubstr("memory_bytes=104857600")));
  EXPECT_THAT([] { check_allocation(60, 1 << 20, "a list"); },
              ThrowsMessage<Error>(HasSubstr("a list of 62.9 MB is too large")));
  first = {};
  EXPECT_NO_THROW(megabytes(60));
  EXPECT_THROW(check_allocation(INT64_MAX, 16, "a list"), Error);
}

TEST_F(Limited, APoolGivesUpItsIdleBuffersBeforeItFails) {
  set_limits({.memory_bytes = 100 << 20});
  BufferPool pool;
  Tensor small = pool.allocate(DType::kUInt8, {40 << 20});
  pool.recycle(small);
  EXPECT_NO_THROW(pool.allocate(DType::kUInt8, {70 << 20}));
}

TEST_F(Limited, ObjectsInsideObjectsAreDestroyedWithoutRecursion) {
  struct Box final : Object {
    std::string_view kind() const override { return "box"; }
    Tensor content;
  };
  Tensor outermost;
  std::weak_ptr<Box> innermost;
  for (int depth = 0; depth < 20'000; ++depth) {
    const auto box = std::make_shared<Box>();
    if (depth == 0) innermost = box;
    box->content = std::exchange(outermost, object_tensor(DType::kVariant, box));
  }
  on_small_stack([&] { outermost = {}; });
  EXPECT_TRUE(innermost.expired());
}

TEST(Machine, HasNoMoreMemoryThanItsControlGroups) {
  const std::string root =
      std::filesystem::temp_directory_path() / ("tenon-machine-" + std::to_string(getpid()));
  const auto write = [&](const char* path, std::string_view text) {
    disk()->write(root + path, {&text, 1});
  };
  const int64_t physical = machine_memory(root);
  write("/proc/self/cgroup", "0::/a/b\n");
  write("/sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(machine_memory(root), physical);
  write("/sys/fs/cgroup/a/memory.max", "5000\n");
  EXPECT_EQ(machine_memory(root), 5000);
  // The first version, in a container that sees its own group at the top.
  write("/proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1\n0::/\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(machine_memory(root), 7000);
  std::filesystem::remove_all(root);
}

TEST(Machine, HasTheCpuQuotaOfItsControlGroups) {
  const std::string root =
      std::filesystem::temp_directory_path() / ("tenon-machine-" + std::to_string(getpid()));
  const auto write = [&](const char* path, std::string_view text) {
    disk()->write(root + path, {&text, 1});
  };
  write("/proc/self/cgroup", "0::/a/b\n");
  write("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root), INT64_MAX);
  write("/sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root), 3);
  write("/sys/fs/cgroup/cpu.max", "5000 50000\n");
  EXPECT_EQ(cpu_quota(root), 1);

  write("/proc/self/cgroup", "7:cpuset:/other\n4:cpu,cpuacct:/docker/1\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root), INT64_MAX);
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(cpu_quota(root), 4);
  write("/sys/fs/cgroup/cpu/docker/1/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu/docker/1/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cpu_quota(root), 2);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace tenon

#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "tenon/tensor.h"
#include "tensor/dtypes.h"

namespace tenon::core {

/// What a session's plans compute from weights alone, such as packed matrices and folded batch
/// norms. Plans that compute a value in the same way from the same sources share one entry.
class WeightStore final : public Object {
 public:
  static constexpr std::string_view kKind = "weight store";

  /// The outputs of one op on given entries.
  struct Entry {
    /// Stands for this entry in the keys of those that are computed from it.
    uint64_t id;
    /// The serial number of the newest `Weight` that went into `outputs`. Assigning a variable
    /// changes that for just the entries that come from it.
    uint64_t serial = 0;
    /// Only those that some plan's runs read. The others are invalid.
    std::vector<Tensor> outputs = {};
  };

  std::string_view kind() const override { return kKind; }

  /// The entry under `key`, which is made if there is none. It lasts while some plan holds it.
  std::shared_ptr<Entry> entry(const std::string& key);

  /// Held by whoever reads or fills entries, so that nothing is computed twice.
  std::mutex& filling_mutex() { return filling_mutex_; }

 private:
  std::mutex filling_mutex_;
  std::mutex table_mutex_;
  std::unordered_map<std::string, std::weak_ptr<Entry>> entries_;
  uint64_t entries_made_ = 0;
  size_t size_to_prune_ = 0;
};

}  // namespace tenon::core

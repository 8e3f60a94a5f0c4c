// Hashing strings into buckets.
#include "ops/family.h"
#include "ops/text/hashes.h"
#include "ops/text/strings.h"

namespace tenon::core {
namespace {

void infer_buckets(Infer& op) {
  const int64_t count = op.attr<int64_t>("num_buckets");
  require(count > 0, "the number of buckets must be positive, but is {}", count);
  infer_same_shape(op);
}

void hash_to_buckets(Run& op, FunctionRef<uint64_t(std::string_view)> hash) {
  const uint64_t count = op.attr<int64_t>("num_buckets");
  map_strings(op, [&](const std::string& text) -> int64_t { return hash(text) % count; });
}

void run_strong(Run& op) {
  const auto& key = op.attr<Ints>("key");
  require(key.size() == 2, "the key must have two numbers, but has {}", key.size());
  hash_to_buckets(op, [&](std::string_view text) { return sip_hash(key[0], key[1], text); });
}

}  // namespace

void register_hash_ops(OpRegistry& registry) {
  registry.add({
      {"StringToHashBucket(string_tensor: string) -> (output: int64) where num_buckets: int",
       infer_buckets, [](Run& op) { hash_to_buckets(op, &murmur_hash); }},
      {"StringToHashBucketFast(input: string) -> (output: int64) where num_buckets: int",
       infer_buckets, [](Run& op) { hash_to_buckets(op, &fingerprint); }},
      {"StringToHashBucketStrong(input: string) -> (output: int64) "
       "where num_buckets: int, key: list(int)",
       infer_buckets, run_strong},
  });
}

}  // namespace tenon::core

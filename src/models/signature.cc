#include "models/signature.h"

#include "base/fail.h"
#include "base/text.h"

namespace tenon::core {
namespace {

/// `owner` has things of the `kind`, and `name` picks none of them.
[[noreturn]] void refuse_choice(std::string_view owner, std::string_view kind,
                                std::string_view name, std::span<const std::string> choices) {
  if (choices.empty()) fail(Code::kNotFound, "{} has no {}s", owner, kind);
  if (name.empty()) fail("{} has several {}s; name one of {}", owner, kind, quoted_list(choices));
  fail(Code::kNotFound, "{} has no {} '{}', only {}{}", owner, kind, name, quoted_list(choices),
       suggest(name, choices));
}

const SignatureEntry& find_entry(std::span<const SignatureEntry> entries, std::string_view kind,
                                 std::string_view name) {
  if (name.empty() && entries.size() == 1) return entries.front();
  if (const SignatureEntry* entry = match_entry(entries, name)) return *entry;
  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const SignatureEntry& entry : entries) keys.push_back(entry.key);
  refuse_choice("the signature", kind, name, keys);
}

}  // namespace

const std::string* default_signature(const LoadedModel& model) {
  const auto& signatures = model.signatures;
  if (signatures.size() == 1) return &signatures.begin()->first;
  // TensorFlow Hub's modules use the second name.
  for (const char* key : {"serving_default", "default"}) {
    if (const auto found = signatures.find(key); found != signatures.end()) return &found->first;
  }
  return nullptr;
}

const std::string& choose_signature(const LoadedModel& model, std::string_view key) {
  const auto& signatures = model.signatures;
  if (const std::string* usual = key.empty() ? default_signature(model) : nullptr) return *usual;
  if (const auto found = signatures.find(std::string(key)); found != signatures.end()) {
    return found->first;
  }
  std::vector<std::string> keys;
  keys.reserve(signatures.size());
  for (const auto& [known, signature] : signatures) keys.push_back(known);
  refuse_choice("the model", "signature", key, keys);
}

const SignatureEntry* match_entry(std::span<const SignatureEntry> entries, std::string_view name) {
  for (const SignatureEntry& entry : entries) {
    if (entry.key == name) return &entry;
  }
  const TensorName wanted = parse_tensor_name(name);
  for (const SignatureEntry& entry : entries) {
    const TensorName offered = parse_tensor_name(entry.tensor);
    if (offered.node == wanted.node && offered.index == wanted.index) return &entry;
  }
  return nullptr;
}

const SignatureEntry& find_input(const Signature& signature, std::string_view name) {
  return find_entry(signature.inputs, "input", name);
}

const SignatureEntry& find_output(const Signature& signature, std::string_view name) {
  return find_entry(signature.outputs, "output", name);
}

}  // namespace tenon::core

// Finding a model's signatures and their entries by the names that people give.
#pragma once

#include <string>
#include <string_view>

#include "models/model.h"

namespace tenon::core {

/// The key of the only signature or the default one. Null if there is neither.
const std::string* default_signature(const LoadedModel& model);

/// `key` itself, or if that is empty, the key of the only signature or the default one. Throws,
/// with the choices, if the model has no such signature.
const std::string& choose_signature(const LoadedModel& model, std::string_view key);

/// The entry with this key, else the one whose tensor has this name, with or without ":0". Null if
/// there is neither.
const SignatureEntry* match_entry(std::span<const SignatureEntry> entries, std::string_view name);

/// As `match_entry`, but an empty name means the only entry, and these throw with the choices.
const SignatureEntry& find_input(const Signature& signature, std::string_view name);
const SignatureEntry& find_output(const Signature& signature, std::string_view name);

}  // namespace tenon::core

// What the page at / asks the server for. It is JSON, which the page shows only as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "serve/scheduling/metrics.h"
#include "serve/versions/model_store.h"

namespace tenon::serve {

/// The files beside this one, which the build puts into the program.
extern const std::string_view kPageHtml;
extern const std::string_view kPageScript;
extern const std::string_view kPageStyle;

/// The models with their versions, signatures and counts of requests.
std::string overview_json(const ModelStore& store, const Metrics& metrics, int64_t pending);

/// The boxes and arrows of a signature's picture.
std::string diagram_json(const Servable& servable, const ServedSignature& signature);

/// The body of a predict request whose inputs are `blank_input`s of this size.
std::string example_json(const ServedSignature& signature, int64_t size);

/// The memory that the process holds.
int64_t resident_bytes();

}  // namespace tenon::serve

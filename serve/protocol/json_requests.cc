#include "serve/protocol/json_requests.h"

#include <algorithm>

#include "codecs/wire_writer.h"
#include "io/json.h"
#include "serve/protocol/json_responses.h"
#include "tensor/tensors.h"

namespace tenon::serve {
namespace {

using Kind = JsonValue::Kind;

constexpr std::string_view kSignatureKey = "signature_name";
constexpr size_t kLongestQuote = 256;

void read_json(std::string_view body, JsonListener& listener) {
  // A reader keeps buffers of several times its largest text, so only a small one is kept.
  constexpr size_t kLargestForKeptReader = 64 << 10;
  require(!body.empty(), "JSON Parse error: The document is empty");
  thread_local JsonReader kept;
  try {
    if (body.size() <= kLargestForKeptReader) return kept.read(body, listener);
    JsonReader().read(body, listener);
  } catch (const Error& error) {
    constexpr std::string_view kBadSyntax = "it is not valid JSON: ";
    const std::string_view message = error.what();
    if (!message.starts_with(kBadSyntax)) throw;
    fail("JSON Parse error: {}", message.substr(kBadSyntax.size()));
  }
}

std::string_view json_type_name(Kind kind, std::string_view json) {
  switch (kind) {
    case Kind::kNull: return "Null";
    case Kind::kString: return "String";
    case Kind::kList: return "Array";
    case Kind::kObject: return "Object";
    default: return json == "true" ? "True" : json == "false" ? "False" : "Number";
  }
}

bool is_boolean(std::string_view number) { return number[0] == 't' || number[0] == 'f'; }
bool is_whole(std::string_view number) {
  return std::ranges::all_of(number, [](char c) { return c == '-' || (c >= '0' && c <= '9'); });
}

/// Finds the signature's name, and checks that the body is an object.
class BodyListener : public JsonListener {
 public:
  void begin(char /*first*/, std::string_view /*key*/, int /*depth*/) override {}
  void end(Kind kind, std::string_view json, std::string_view string, std::string_view key,
           int depth) override {
    if (depth == 0) {
      require(kind == Kind::kObject, "JSON Value: {} Is not object", json.substr(0, kLongestQuote));
    } else if (depth == 1 && key == kSignatureKey) {
      require(kind == Kind::kString, "'signature_name' key must be a string value.");
      signature_ = string;
    }
  }
  virtual ~BodyListener() = default;

  const std::string& signature() const { return signature_; }

 private:
  std::string signature_;
};

/// Reads "instances", which has an item for each row, or "inputs", which is one item. An item is an
/// object with a member for each input, or else the value of the only input.
class PredictionListener final : public BodyListener {
 public:
  explicit PredictionListener(const ServedSignature& signature) : signature_(signature) {
    for (const core::SignatureEntry& input : signature.inputs()) {
      columns_.push_back({input, TensorBuilder(input.dtype)});
    }
  }

  void begin(char first, std::string_view key, int depth) override {
    if (column_ == nullptr) begin_outside_value(first, key, depth);
    if (column_ == nullptr) return;
    if (first == '{') ++open_objects_;
    if (first == '[' && open_objects_ == 0) column_->builder.begin_list();
  }

  void end(Kind kind, std::string_view json, std::string_view string, std::string_view key,
           int depth) override {
    if (column_ != nullptr) {
      // What an object holds is passed over, since the object may turn out to be base64.
      if (json[0] == '{') --open_objects_;
      if (open_objects_ == 0) add(kind, json, string);
      if (depth > value_depth_) return;
      column_ = nullptr;
    }
    if (is_in_inputs_ && depth == item_depth()) end_item(kind, json, string);
    if (depth == 1) is_in_inputs_ = false;
    BodyListener::end(kind, json, string, key, depth);
  }

  void listed_number(std::string_view json, int depth) override {
    if (column_ == nullptr || open_objects_ > 0) return JsonListener::listed_number(json, depth);
    if (column_->input.dtype == f32) return column_->builder.add_number(json);
    add(Kind::kNumber, json, {});
  }

  JsonLayout layout() const { return *layout_; }
  /// The input whose value was being read, or null.
  const core::SignatureEntry* current_input() const {
    return column_ != nullptr ? &column_->input : nullptr;
  }
  int64_t items() const { return items_; }

  NamedTensors finish() {
    require(layout_.has_value(), "Missing 'inputs' or 'instances' key");
    require(items_ > 0, "No values in 'instances' array");
    NamedTensors tensors;
    for (Column& column : columns_) {
      if (column.count == 0) continue;
      if (layout_ == JsonLayout::kRows) column.builder.end_list();
      tensors[column.input.key] = column.builder.finish();
    }
    return tensors;
  }

 private:
  struct Column {
    const core::SignatureEntry& input;
    TensorBuilder builder;
    /// The items that have given it a value.
    int64_t count = 0;
  };

  int item_depth() const { return layout_ == JsonLayout::kRows ? 2 : 1; }

  void begin_outside_value(char first, std::string_view key, int depth) {
    if (depth == 1 && (key == "instances" || key == "inputs")) {
      require(
          !layout_,
          "Not formatted correctly expecting only one of 'inputs' or 'instances' keys to exist");
      layout_ = key == "inputs" ? JsonLayout::kColumns : JsonLayout::kRows;
      require(first == '[' || key == "inputs", "Expecting 'instances' to be an list/array");
      is_in_inputs_ = true;
    }
    if (!is_in_inputs_) return;
    if (depth == item_depth() && first != '{') {
      begin_value(only_column(), depth);
    } else if (depth == item_depth() + 1) {
      if (const core::SignatureEntry* input = entry_with_key(signature_.inputs(), key)) {
        return begin_value(columns_[input - signature_.inputs().data()], depth);
      }
      require(layout_ == JsonLayout::kColumns || key == "b64",
              "Failed to process element: {} of 'instances' list. JSON object: does not have named "
              "input: {}",
              items_, key);
    }
  }

  Column& only_column() {
    require(
        columns_.size() == 1, "{}, but expecting {} as the signature has {} inputs",
        layout_ == JsonLayout::kRows ? "instances is a plain list" : "inputs is a plain value/list",
        layout_ == JsonLayout::kRows ? "list of objects" : "an object", columns_.size());
    return columns_[0];
  }

  void begin_value(Column& column, int depth) {
    require(column.count == items_, "the input '{}' must be given exactly once in each instance",
            column.input.key);
    if (column.count++ == 0 && layout_ == JsonLayout::kRows) column.builder.begin_list();
    column_ = &column;
    value_depth_ = depth;
  }

  void add(Kind kind, std::string_view json, std::string_view string) {
    TensorBuilder& builder = column_->builder;
    const DType dtype = column_->input.dtype;
    if (kind == Kind::kNumber && dtype != DType::kString &&
        is_boolean(json) == (dtype == DType::kBool) &&
        (!kInteger.contains(dtype) || is_whole(json))) {
      builder.add_number(json);
    } else if (kind == Kind::kList) {
      builder.end_list();
    } else if (kind == Kind::kString && dtype == DType::kString) {
      builder.add_string(string);
    } else {
      fail("JSON Value: {} Type: {} is not of expected type: {}", json.substr(0, kLongestQuote),
           json_type_name(kind, json),
           dtype == f32   ? "float"
           : dtype == f64 ? "double"
                          : to_string(dtype));
    }
  }

  void end_item(Kind kind, std::string_view json, std::string_view string) {
    const bool is_base64 = kind == Kind::kString && json[0] == '{';
    if (is_base64 && entry_with_key(signature_.inputs(), "b64") == nullptr) {
      begin_value(only_column(), item_depth());
      add(kind, json, string);
      column_ = nullptr;
    }
    for (const Column& column : columns_) {
      const std::string& key = column.input.key;
      if (column.count > items_) continue;
      const bool is_optional =
          signature_.defaults.contains(key) || signature_.shares_tensor(column.input);
      if (column.count == 0 && is_optional) continue;
      require(layout_ == JsonLayout::kRows, "Missing named input: {} in 'inputs' object.", key);
      fail("Failed to process element: {} of 'instances' list. Missing named input: {}", items_,
           key);
    }
    ++items_;
  }

  const ServedSignature& signature_;
  std::vector<Column> columns_;
  std::optional<JsonLayout> layout_;
  bool is_in_inputs_ = false;
  int64_t items_ = 0;
  // Of the value that is being read.
  Column* column_ = nullptr;
  int value_depth_ = 0;
  int open_objects_ = 0;
};

/// Writes "examples" and "context" as an Input message.
class ExampleListener final : public BodyListener {
 public:
  void begin(char first, std::string_view key, int depth) override {
    if (depth == 1) {
      example_depth_ = key == "examples" ? 2 : key == "context" ? 1 : 0;
      require(example_depth_ != 2 || first == '[',
              "Expecting 'examples' value to be an list/array");
    }
    if (example_depth_ == 0 || depth < example_depth_) return;
    if (depth == example_depth_) {
      require(first == '{', "Example must be JSON object");
    } else if (depth == example_depth_ + 1) {
      feature_ = key;
    }
    if (depth > example_depth_ && first == '{') ++open_objects_;
  }

  void end(Kind kind, std::string_view json, std::string_view string, std::string_view key,
           int depth) override {
    BodyListener::end(kind, json, string, key, depth);
    if (example_depth_ == 0 || depth < example_depth_) return;
    if (depth == example_depth_) {
      const bool is_context = example_depth_ == 1;
      list_.bytes(is_context ? kContext : kExample, WireWriter().bytes(1, features_.take()).take());
      has_examples_ |= !is_context;
      return;
    }
    if (json[0] == '{') --open_objects_;
    if (open_objects_ > 0) return;
    const bool ends_feature = depth == example_depth_ + 1;
    if (!ends_feature || kind != Kind::kList) add(kind, json, string);
    if (!ends_feature) return;
    WireWriter feature;
    if (list_field_ != kNoList) feature.bytes(std::exchange(list_field_, kNoList), values_.take());
    features_.map_entry(1, feature_, feature.take());
  }

  std::string finish() {
    require(has_examples_, "the key 'examples' is expected, with a list that is not empty");
    return WireWriter().bytes(kListWithContext, list_.take()).take();
  }

 private:
  enum : uint32_t { kListWithContext = 2, kExample = 1, kContext = 2 };
  /// The fields of a Feature.
  enum ListField : uint32_t { kNoList = 0, kBytesList = 1, kFloatList = 2, kIntegerList = 3 };

  void add(Kind kind, std::string_view json, std::string_view string) {
    require(kind == Kind::kString || kind == Kind::kNumber,
            "Feature: {} has element with unexpected JSON type: {}", feature_,
            json_type_name(kind, json));
    const ListField field = kind == Kind::kString                ? kBytesList
                            : is_boolean(json) || is_whole(json) ? kIntegerList
                                                                 : kFloatList;
    constexpr std::string_view kListNames[] = {"", "bytes", "float", "int64"};
    require(list_field_ == kNoList || list_field_ == field,
            "Unexpected element type in feature: {} expecting type: {}", feature_,
            kListNames[list_field_]);
    list_field_ = field;
    if (field == kBytesList) {
      values_.bytes(1, string);
    } else if (field == kFloatList) {
      float value = 0;
      number_parser(f32)(json, &value);
      values_.float32(1, value);
    } else {
      int64_t value = 0;
      number_parser(i64)(json, &value);
      values_.integer(1, value);
    }
  }

  int example_depth_ = 0;  // Zero outside the examples and the context.
  int open_objects_ = 0;   // Inside a feature.
  bool has_examples_ = false;
  std::string feature_;
  ListField list_field_ = kNoList;
  WireWriter values_;
  WireWriter features_;
  WireWriter list_;
};

/// The name may follow the values, whose dtypes depend on it. So a body that may have one, if only
/// spelt with escapes, gets a first pass that converts no numbers.
std::string signature_name_in(std::string_view body) {
  const auto has = [&](std::string_view word) { return body.find(word) != std::string_view::npos; };
  if (!has(kSignatureKey) && !has("\\u00")) return "";
  BodyListener listener;
  read_json(body, listener);
  return listener.signature();
}

}  // namespace

Inference decode_json_prediction(std::string_view body, std::shared_ptr<const Servable> servable,
                                 const ProtocolOptions& options) {
  const std::string name = signature_name_in(body);
  const ServedSignature* signature = servable->find_signature(name);
  require(signature != nullptr, "Serving signature name: \"{}\" not found in signature def",
          name.empty() ? kDefaultSignature : name);
  PredictionListener listener(*signature);
  try {
    read_json(body, listener);
  } catch (const Error& error) {
    const core::SignatureEntry* input = listener.current_input();
    if (input == nullptr || std::string_view(error.what()).starts_with("JSON Parse")) throw;
    throw current_error(
        listener.layout() == JsonLayout::kColumns
            ? fmt::format("the input '{}'", input->key)
            : fmt::format("Failed to process element: {} key: {} of 'instances' list. Error",
                          listener.items(), input->key));
  }
  Prediction prediction =
      prepare_prediction(std::move(servable), *signature, listener.finish(), {}, options);
  prediction.inference.encode = [keys = std::move(prediction.keys),
                                 layout = listener.layout()](std::span<const Tensor> outputs) {
    return prediction_json(layout, keys, outputs);
  };
  return std::move(prediction.inference);
}

Inference decode_json_examples(ExampleMethod method, std::string_view body,
                               std::shared_ptr<const Servable> servable,
                               const ProtocolOptions& options) {
  ExampleListener listener;
  read_json(body, listener);
  Inference inference{std::move(servable)};
  const ExampleTask task(inference, method, listener.signature(),
                         decode_examples(listener.finish(), options), options);
  inference.encode = [task](std::span<const Tensor> outputs) {
    return scores_json(task.method(), task.scores(outputs));
  };
  return inference;
}

}  // namespace tenon::serve

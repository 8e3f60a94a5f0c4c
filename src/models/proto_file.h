#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/model.h"

namespace tenon::core {

/// The format of a binary model that starts with these bytes, or nothing if none does.
std::optional<ModelFormat> binary_format(std::string_view wire);

/// The message in a model's file, in wire format.
class ProtoFile {
 public:
  /// Tells the format from the content. Throws, saying what the file is, if it is no model.
  ProtoFile(const FileSystem& files, const std::string& path);

  ModelFormat format() const { return format_; }
  bool is_text() const { return transcoded_.has_value(); }
  std::string_view wire() const;
  const std::shared_ptr<const File>& file() const { return file_; }

 private:
  void transcode(const FileSystem& files, const std::string& path);

  std::shared_ptr<const File> file_;
  ModelFormat format_ = ModelFormat::kGraphDef;
  Tensor content_;
  std::optional<std::string> transcoded_;
};

}  // namespace tenon::core

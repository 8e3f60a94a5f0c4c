#include "readers/open_model.h"

#include <algorithm>

#include "base/disk.h"
#include "base/fail.h"
#include "base/limits.h"
#include "base/paths.h"
#include "containers/archive.h"
#include "keras/reader.h"
#include "models/find_model.h"
#include "models/foreign_files.h"

namespace tenon::core {
namespace {

/// One kind of model file.
struct Reader {
  /// Whether a file that starts with these bytes is of this kind.
  bool (*recognizes)(std::string_view head);
  /// The request names that file and has its `files`. `depth` counts the archives around it.
  LoadedModel (*read)(const ModelRequest& request, int depth);
};

LoadedModel open_at_depth(ModelRequest request, int depth);

bool starts_model_archive(std::string_view head) {
  const auto has = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  // PyTorch's models and NumPy's arrays are zip archives too, and have refusals of their own.
  const bool is_foreign = head.starts_with("PK") && head.size() > 30 &&
                          (has("data.pkl") || head.substr(30, 256).find(".npy") != head.npos) &&
                          !has("saved_model.pb") && !has("keras_version");
  return starts_archive(head) && !is_foreign;
}

/// An archive is searched as a folder is. A .keras file is an archive too.
LoadedModel read_archive(const ModelRequest& request, int depth) {
  constexpr int kDeepestArchive = 3;
  require(depth < kDeepestArchive, "'{}' lies inside {} other archives; unpack it first",
          request.path, depth);
  const auto archive =
      std::make_shared<ArchiveFiles>(request.files, request.path, request.session.threads);
  ModelRequest inner = request;
  inner.files = archive;
  LoadedModel model = open_at_depth(std::move(inner), depth + 1);
  archive->release();
  if (model.format == ModelFormat::kKeras) model.path = request.path;
  return model;
}

/// What none of these recognizes is taken for one of TensorFlow's files.
constexpr Reader kReaders[] = {
    {starts_model_archive, read_archive},
    {keras::starts_model, [](const ModelRequest& request, int) { return keras::read(request); }},
};

const Reader* reader_for(const FileSystem& files, const std::string& path) {
  const std::string head = read_head(*files.open(path));
  const auto* found =
      std::ranges::find_if(kReaders, [&](const Reader& reader) { return reader.recognizes(head); });
  return found != std::end(kReaders) ? found : nullptr;
}

LoadedModel open_at_depth(ModelRequest request, int depth) {
  const FileSystem& files = *request.files;
  request.path = find_model_file(files, request.path, [&](const std::string& path) {
    try {
      return !keras::names_weights(path) && reader_for(files, path) != nullptr;
    } catch (const Error& error) {
      if (error.code() != Code::kPermissionDenied) throw;
      return false;
    }
  });
  const Reader* reader = reader_for(files, request.path);
  return reader != nullptr ? reader->read(request, depth) : load_model(request);
}

}  // namespace

LoadedModel open_model(const ModelRequest& request) {
  check_limits_setting();
  ModelRequest complete = request;
  if (!complete.files) complete.files = disk();
  return open_at_depth(std::move(complete), 0);
}

}  // namespace tenon::core

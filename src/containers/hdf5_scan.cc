#include "containers/hdf5_scan.h"

#include <hdf5.h>

#include <cstdio>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/limits.h"
#include "tensor/tensors.h"

// The static library's streams: see cmake/hdf5.cmake.
extern "C" {
[[gnu::visibility("hidden")]] FILE* tenon_hdf5_stderr = nullptr;
[[gnu::visibility("hidden")]] FILE* tenon_hdf5_stdout = nullptr;
}

namespace tenon {
namespace {

template <class Result>
Result checked(Result result) {
  if (result < 0) fail(Code::kDataLoss, "the HDF5 file is truncated or damaged");
  return result;
}

/// Owns one of the library's objects.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// Opens the bytes where they are. The library would copy them, but for these callbacks.
hid_t open_image(std::span<const std::byte> image) {
  void* const start = const_cast<std::byte*>(image.data());
  H5FD_file_image_callbacks_t borrowing{
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* bytes) { return bytes; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; },
      .udata_copy = [](void* bytes) { return bytes; },
      .udata_free = [](void*) { return 0; },
      .udata = start};
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, 1, false));
  checked(H5Pset_file_image_callbacks(access, &borrowing));
  checked(H5Pset_file_image(access, start, image.size()));
  // An image needs a name that no file has.
  return H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access);
}

/// A dtype, and the library's type for it in memory.
std::pair<DType, hid_t> element_type(hid_t stored) {
  const H5T_class_t kind = H5Tget_class(stored);
  const size_t size = H5Tget_size(stored);
  if (kind == H5T_FLOAT && size == 4) return {f32, H5T_NATIVE_FLOAT};
  if (kind == H5T_FLOAT && size == 8) return {f64, H5T_NATIVE_DOUBLE};
  if (kind == H5T_FLOAT && size == 2) {
    const bool is_plain = H5Tget_order(stored) == H5T_ORDER_LE && H5Tget_ebias(stored) == 15;
    return is_plain ? std::pair(DType::kFloat16, stored) : std::pair(f32, H5T_NATIVE_FLOAT);
  }
  // h5py writes bfloat16 as opaque bytes.
  if (kind == H5T_OPAQUE && size == 2) return {DType::kBFloat16, stored};
  if (H5Tequal(stored, H5T_NATIVE_INT8) > 0) return {DType::kInt8, stored};
  if (kind == H5T_INTEGER) return {i64, H5T_NATIVE_INT64};
  return {DType::kInvalid, stored};
}

void refuse_outside_storage(hid_t layout, const std::string& path) {
  require(H5Pget_layout(layout) != H5D_VIRTUAL,
          "'{}' is a virtual data set, which would read other files", path);
  require(checked(H5Pget_external_count(layout)) == 0,
          "'{}' has external storage, which would read another file", path);
  for (int i = 0; i < checked(H5Pget_nfilters(layout)); ++i) {
    unsigned flags = 0;
    size_t count = 0;
    const H5Z_filter_t filter =
        H5Pget_filter2(layout, i, &flags, &count, nullptr, 0, nullptr, nullptr);
    require(filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE ||
                filter == H5Z_FILTER_FLETCHER32,
            "'{}' needs the filter plug-in {}, and none is loaded; save the file without it", path,
            filter);
  }
}

template <class Details>
herr_t collect_name(hid_t /*group*/, const char* name, const Details* /*details*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

class Scanner {
 public:
  Scanner(int64_t file_size, std::string_view skipped, FunctionRef<void(std::string_view)> write)
      : file_size_(file_size), skipped_(skipped), write_(write) {}

  void number(int64_t value) { write_({reinterpret_cast<const char*>(&value), sizeof value}); }
  void start(Hdf5Record record) { number(static_cast<int64_t>(record)); }
  void text(std::string_view value) {
    number(std::ssize(value));
    write_(value);
  }

  void scan_group(hid_t group, const std::string& path, int depth) {
    check_depth(Limit::kNesting, depth, "HDF5 groups");
    std::vector<std::string> names;
    checked(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect_name, &names));
    for (const std::string& name : names) scan_attribute(group, path, name);
    names.clear();
    checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect_name, &names));
    for (const std::string& name : names) {
      if (path.empty() && name.starts_with(skipped_)) continue;
      scan_link(group, name, path.empty() ? name : fmt::format("{}/{}", path, name), depth);
    }
  }

 private:
  void scan_link(hid_t group, const std::string& name, const std::string& path, int depth) {
    // Links take room, so there are more only if groups are reached again and again.
    require(++link_count_ <= file_size_ / 16, "the HDF5 file is damaged: its links form a loop");
    H5L_info_t link;
    // The library would take a slash for a path, and follow the links along it.
    checked(name.find('/') == std::string::npos
                ? H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT)
                : -1);
    require(link.type == H5L_TYPE_HARD, "'{}' is {} link, which is not followed", path,
            link.type == H5L_TYPE_SOFT ? "a soft" : "an external");
    const Handle object(H5Oopen(group, name.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_GROUP) scan_group(object, path, depth + 1);
    if (H5Iget_type(object) == H5I_DATASET) scan_dataset(object, path);
  }

  std::vector<std::string> strings_of(hid_t attribute) const {
    const Handle type(H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING) return {};
    const int64_t count = checked(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))));
    const auto width = static_cast<int64_t>(H5Tget_size(type));
    checked(file_size_ - multiply_dims(count, width));
    std::vector<std::string> strings;
    if (count == 0) return strings;
    if (checked(H5Tis_variable_str(type)) > 0) {
      std::vector<char*> pointers(count);
      checked(H5Aread(attribute, type, static_cast<void*>(pointers.data())));
      for (char* pointer : pointers) {
        strings.emplace_back(pointer != nullptr ? pointer : "");
        H5free_memory(pointer);
      }
      return strings;
    }
    std::string all(count * width, '\0');
    checked(H5Aread(attribute, type, all.data()));
    for (int64_t i = 0; i < count; ++i) {
      const std::string_view padded = std::string_view(all).substr(i * width, width);
      strings.emplace_back(padded.substr(0, padded.find('\0')));
    }
    return strings;
  }

  void scan_attribute(hid_t group, const std::string& path, const std::string& name) {
    const std::vector<std::string> strings =
        strings_of(Handle(H5Aopen(group, name.c_str(), H5P_DEFAULT)));
    start(Hdf5Record::kAttribute);
    text(path);
    text(name);
    number(std::ssize(strings));
    for (const std::string& string : strings) text(string);
  }

  void scan_dataset(hid_t dataset, const std::string& path) {
    const Handle layout(H5Dget_create_plist(dataset));
    refuse_outside_storage(layout, path);
    const Handle space(H5Dget_space(dataset));
    hsize_t dims[H5S_MAX_RANK];
    const int rank = checked(H5Sget_simple_extent_dims(space, dims, nullptr));
    const Handle stored(H5Dget_type(dataset));
    const auto [dtype, in_memory] = element_type(stored);
    int64_t bytes = dtype == DType::kInvalid ? 0 : static_cast<int64_t>(element_size(dtype));
    for (int i = 0; i < rank; ++i) {
      bytes = multiply_dims(bytes, checked(static_cast<int64_t>(dims[i])));
    }

    const bool is_plain =
        H5Pget_layout(layout) == H5D_CONTIGUOUS && H5Tequal(stored, in_memory) > 0;
    const haddr_t offset = is_plain ? H5Dget_offset(dataset) : HADDR_UNDEF;
    std::string elements;
    if (offset == HADDR_UNDEF && bytes > 0) {
      // Deflate shrinks data by a factor of about a thousand at best.
      copied_bytes_ = add_dims(copied_bytes_, bytes);
      require(copied_bytes_ / 1032 <= file_size_, "'{}' claims more data than the file holds",
              path);
      check_allocation(copied_bytes_, 1, "the decompressed arrays");
      elements.resize(bytes);
      checked(H5Dread(dataset, in_memory, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements.data()));
    }
    start(Hdf5Record::kDataset);
    text(path);
    number(static_cast<int64_t>(dtype));
    number(rank);
    for (int i = 0; i < rank; ++i) number(static_cast<int64_t>(dims[i]));
    number(offset == HADDR_UNDEF ? -1 : static_cast<int64_t>(offset));
    if (offset == HADDR_UNDEF) text(elements);
  }

  int64_t file_size_;
  std::string_view skipped_;
  FunctionRef<void(std::string_view)> write_;
  int64_t link_count_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace

void scan_hdf5(std::span<const std::byte> image, std::string_view skipped,
               FunctionRef<void(std::string_view)> write) {
  tenon_hdf5_stderr = tenon_hdf5_stdout = stderr;
  Scanner scanner(std::ssize(image), skipped, write);
  try {
    checked(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
    checked(H5PLset_loading_state(0));
    const hid_t file = checked(open_image(image));  // Closing it would only delay the child's end.
    scanner.scan_group(Handle(H5Gopen2(file, "/", H5P_DEFAULT)), "", 1);
    scanner.start(Hdf5Record::kEnd);
  } catch (const std::exception&) {
    const Error error = current_error({});
    scanner.start(Hdf5Record::kError);
    scanner.number(static_cast<int64_t>(error.code()));
    scanner.text(error.what());
  }
}

}  // namespace tenon

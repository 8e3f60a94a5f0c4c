// Loading, running and pickling. The classes of tenon/_model.py build on these.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/handles.h"
#include "base/fail.h"
#include "binding.h"
#include "models/endpoints.h"
#include "models/signature.h"
#include "models/signature_runner.h"
#include "models/write.h"
#include "tenon/model.h"

namespace tenon::python {
namespace {

using namespace nb::literals;
using Names = std::vector<std::string>;
template <class T>
using Dict = nb::typed<nb::dict, nb::str, T>;
using Any = nb::any;

nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

/// The feeds of one run, which borrow their arrays.
class Feeds {
 public:
  /// `find_input` gives the `core::CallInput` of a name.
  template <class FindInput>
  Feeds(const nb::dict& values, const FindInput& find_input) {
    feeds_.reserve(values.size());
    for (const auto [key, value] : values) {
      // The dict may change while a value is converted, or during the run.
      const nb::object held = nb::borrow(value);
      const auto name = nb::cast<std::string_view>(keys_.emplace_back(nb::borrow(key)));
      const core::CallInput input = find_input(name);
      feeds_.push_back(input.feed(lend(input.name, held, input.dtype)));
    }
  }

  std::span<const core::Feed> all() const { return feeds_; }

 private:
  Tensor lend(std::string_view name, nb::handle value, DType dtype) {
    try {
      return lender_.lend(value, dtype);
    } catch (const Error&) {
      throw current_error(fmt::format("the input '{}'", name));
    } catch (const nb::python_error& error) {
      if (!error.matches(nb::module_::import_("tenon._errors").attr("Error"))) throw;
      fail("the input '{}': {}", name, nb::str(error.value()).c_str());
    }
  }

  std::vector<nb::object> keys_;
  Lender lender_;
  std::vector<core::Feed> feeds_;
};

Dict<Any> run_model(const Model& handle, std::string_view wanted, const Dict<Any>& inputs,
                    const std::optional<Names>& outputs, std::optional<double> timeout,
                    nb::handle cancel) {
  const core::SignatureRunner& runner = Handles::runner(handle, wanted);
  Names chosen;
  for (size_t i = 0; outputs && i < outputs->size(); ++i) {
    const core::SignatureEntry* entry = runner.output_entry((*outputs)[i]);
    chosen.push_back(entry != nullptr ? entry->tensor : (*outputs)[i]);
  }
  const std::span<const std::string> fetches =
      outputs ? std::span<const std::string>(chosen) : runner.all_outputs();
  const Feeds feeds(inputs, [&](std::string_view name) { return runner.input(name); });

  std::vector<Tensor> results;
  without_gil([&] { results = runner.run({.feeds = feeds.all(), .fetches = fetches}); }, timeout,
              cancel);
  Dict<Any> arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = outputs ? (*outputs)[i] : runner.signature().outputs[i].key;
    arrays[to_str(name)] = to_array(std::move(results[i]));
  }
  return arrays;
}

/// A name of a node without outputs is a target, whose result is None.
nb::typed<nb::list, Any> run_session(const Session& handle, const Dict<Any>& values,
                                     const Names& names, Names targets,
                                     std::optional<double> timeout, nb::handle cancel) {
  core::Session& session = Handles::unwrap(handle);
  const core::Graph& graph = session.graph();
  const Feeds feeds(values, [&](std::string_view name) { return core::tensor_input(graph, name); });
  Names fetches;
  std::vector<bool> is_target;
  for (const std::string& name : names) {
    const core::NodeId node = graph.find(name);
    is_target.push_back(node != core::kNoNode && core::output_count(graph[node]) == 0);
    (is_target.back() ? targets : fetches).push_back(name);
  }
  std::vector<Tensor> results;
  without_gil(
      [&] {
        results = session.run({.feeds = feeds.all(), .fetches = fetches, .targets = targets});
      },
      timeout, cancel);
  nb::list arrays;
  auto next = results.begin();
  for (const bool has_none : is_target) {
    arrays.append(has_none ? nb::none() : to_array(std::move(*next++)));
  }
  return arrays;
}

Dict<Any> describe_signatures(const Model& model) {
  const auto describe = [](const std::map<std::string, TensorInfo>& entries) {
    nb::dict described;
    for (const auto& [key, info] : entries) {
      described[to_str(key)] = nb::make_tuple(info.tensor, info.dtype, info.shape);
    }
    return described;
  };
  Dict<Any> signatures;
  for (const auto& [key, signature] : model.signatures()) {
    signatures[to_str(key)] =
        nb::make_tuple(describe(signature.inputs), describe(signature.outputs));
  }
  return signatures;
}

Names input_keys(const Model& model, std::string_view signature) {
  const std::string& chosen = core::choose_signature(Handles::unwrap(model), signature);
  Names keys;
  for (const auto& [key, info] : model.signatures().at(chosen).inputs) keys.push_back(key);
  return keys;
}

/// The model, with a default signature made of its graph's ends if it has none at all.
Model with_signature(const Model& model) {
  if (!model.signatures().empty()) return model;
  core::LoadedModel loaded = Handles::unwrap(model);
  core::Signature likely = core::likely_signature(*loaded.graph);
  if (!likely.outputs.empty()) loaded.signatures["serving_default"] = std::move(likely);
  return Handles::wrap(std::move(loaded));
}

Model load(nb::handle path, nb::handle checkpoint, std::optional<Names> tags, int threads,
           bool check_feed_shapes, const std::string& precision, bool map_weights,
           std::optional<double> timeout, nb::handle cancel) {
  const std::string file = to_path(path);
  const ModelOptions options{.tags = std::move(tags),
                             .checkpoint = checkpoint.is_none() ? "" : to_path(checkpoint),
                             .session = {threads, check_feed_shapes, parse_precision(precision)},
                             .map_weights = map_weights};
  std::optional<Model> model;
  without_gil([&] { model = with_signature(Model::load(file, options)); }, timeout, cancel);
  return *model;
}

/// The arguments of `unpack`.
nb::typed<nb::tuple, Any, nb::ellipsis> pack(const Model& handle) {
  const core::LoadedModel& model = Handles::unwrap(handle);
  std::map<std::string, std::string> files;
  without_gil([&] { files = core::pack_model(model); });
  nb::dict packed;
  for (auto& [path, content] : files) {
    const std::string taken = std::move(content);
    packed[nb::bytes(path.data(), path.size())] = nb::bytes(taken.data(), taken.size());
  }
  const core::SessionConfig& config = model.session->config();
  return nb::make_tuple(packed, config.threads, config.check_feed_shapes,
                        std::string(to_string(config.precision)));
}

Model unpack(const nb::typed<nb::dict, nb::bytes, nb::bytes>& packed, int threads,
             bool check_feed_shapes, const std::string& precision) {
  const SessionOptions options{threads, check_feed_shapes, parse_precision(precision)};
  std::map<std::string, std::string> files;
  for (const auto [path, content] : packed) {
    const auto bytes = nb::cast<nb::bytes>(content);
    files[to_path(path)].assign(bytes.c_str(), bytes.size());
  }
  std::optional<Model> model;
  without_gil([&] { model = Model::from_memory(std::move(files), {.session = options}); });
  return *model;
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def(nb::init<const Model&>())
      .def("_run", &run_model, "signature"_a, "inputs"_a, "outputs"_a.none(), "timeout"_a.none(),
           "cancel"_a.none())
      .def("_signatures", &describe_signatures)
      .def("_input_keys", &input_keys)
      .def("_pack", &pack);
  module.def("load_model", &load, "path"_a, "checkpoint"_a.none(), "tags"_a.none(), "threads"_a,
             "check_feed_shapes"_a, "precision"_a, "map_weights"_a, "timeout"_a.none(),
             "cancel"_a.none());
  module.def("unpack_model", &unpack);

  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, const Model& model) { new (self) Session(model.session()); })
      .def("__init__",
           [](Session* self, nb::handle graph, int threads, bool check_feed_shapes,
              const std::string& precision) {
             new (self) Session(nb::cast<Graph>(graph),
                                {threads, check_feed_shapes, parse_precision(precision)});
           })
      .def("_run", &run_session, "feeds"_a, "fetches"_a, "targets"_a, "timeout"_a.none(),
           "cancel"_a.none())
      .def("_graph", [](const Session& session) { return nb::cast(session.graph()); });
}

}  // namespace tenon::python

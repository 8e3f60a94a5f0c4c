#include "tenon/model.h"

#include "api/handles.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "models/signature.h"
#include "models/signature_runner.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

std::map<std::string, TensorInfo> by_key(std::span<const core::SignatureEntry> entries) {
  std::map<std::string, TensorInfo> infos;
  for (const core::SignatureEntry& entry : entries) {
    infos.emplace(entry.key, TensorInfo{entry.tensor, entry.dtype, entry.shape});
  }
  return infos;
}

}  // namespace

struct Model::Impl {
  explicit Impl(core::LoadedModel loaded)
      : model(std::move(loaded)),
        session(Handles::wrap(Handles::wrap(model.graph), model.session)) {
    for (const auto& [key, signature] : model.signatures) {
      signatures[key] = {by_key(signature.inputs), by_key(signature.outputs)};
      runners.try_emplace(key, model, key);
    }
    runners.try_emplace("", model, "");
  }

  core::LoadedModel model;
  Session session;
  std::map<std::string, Signature> signatures;
  std::map<std::string, core::SignatureRunner, std::less<>> runners;
};

Model::Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Model Handles::wrap(core::LoadedModel model) {
  return Model(std::make_shared<const Model::Impl>(std::move(model)));
}

const core::LoadedModel& Handles::unwrap(const Model& model) { return model.impl_->model; }

const core::SignatureRunner& Handles::runner(const Model& model, std::string_view key) {
  const auto& runners = model.impl_->runners;
  const auto found = runners.find(key);
  return found != runners.end() ? found->second
                                : runners.at(core::choose_signature(unwrap(model), key));
}

const std::map<std::string, Signature>& Model::signatures() const { return impl_->signatures; }

TensorMap Model::run(const TensorMap& inputs, const RunOptions& options) const {
  return run("", inputs, options);
}

TensorMap Model::run(std::string_view signature, const TensorMap& inputs,
                     const RunOptions& options) const try {
  const core::SignatureRunner& runner = Handles::runner(*this, signature);
  const std::span<const std::string> fetches = runner.all_outputs();
  std::vector<core::Feed> feeds;
  feeds.reserve(inputs.size());
  for (const auto& [name, value] : inputs) {
    check_origin(name, graph());
    feeds.push_back(runner.input(name).feed(value));
  }
  std::vector<Tensor> results;
  run_within({options.timeout, options.cancel},
             [&] { results = runner.run({.feeds = feeds, .fetches = fetches}); });
  TensorMap outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.emplace(runner.signature().outputs[i].key, std::move(results[i]));
  }
  return outputs;
} catch (const std::exception&) {
  throw current_error({});
}

Session Model::session() const { return impl_->session; }

Graph Model::graph() const { return impl_->session.graph(); }

}  // namespace tenon

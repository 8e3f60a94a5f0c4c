// Checkpoints of eager variables.
#include <utility>

#include "api/training_state.h"
#include "base/disk.h"
#include "base/fail.h"
#include "models/checkpoint_path.h"
#include "models/random_state.h"
#include "models/staged_write.h"
#include "ops/emit/emit.h"
#include "ops/state/variable.h"
#include "runtime/eager_builder.h"
#include "tenon/save.h"

namespace tenon {
namespace {

/// Throws unless all are variables of one eager context.
core::EagerBuilder& context_of(const ValueMap& variables) {
  require(!variables.empty(), "no variable was given");
  require(core::GraphBuilder::open_trace() == nullptr, "a traced function cannot use checkpoints");
  core::GraphBuilder& first = core::GraphBuilder::owner(variables.begin()->second);
  for (const auto& [key, value] : variables) {
    const core::GraphBuilder& owner = core::GraphBuilder::owner(value);
    require(!key.empty(), "a variable's key cannot be empty");
    require(owner.is_eager(), "'{}' belongs to a graph, so pass the session that holds its value",
            key);
    require(core::variable_behind(value).has_value(), "'{}' is not a variable", key);
    require(&owner == &first, "'{}' belongs to another eager context", key);
  }
  return static_cast<core::EagerBuilder&>(first);
}

}  // namespace

void save_checkpoint(const ValueMap& variables, const std::string& prefix) try {
  core::EagerBuilder& eager = context_of(variables);
  std::vector<SavedTensor> tensors;
  for (const auto& [key, variable] : variables) tensors.push_back({key, eager.read(variable)});
  core::append_random_state(eager.context().random_streams().positions(), tensors);
  core::write_checkpoint(prefix, tensors);
} catch (const std::exception&) {
  throw current_error(fmt::format("cannot save the checkpoint '{}'", prefix));
}

void restore_checkpoint(const ValueMap& variables, const std::string& path) try {
  core::EagerBuilder& eager = context_of(variables);
  const std::shared_ptr<FileSystem> files = disk();
  const Checkpoint checkpoint(*files, core::find_checkpoint(*files, path));
  std::vector<std::pair<core::Variable*, Tensor>> assignments;
  for (const auto& [key, variable] : variables) {
    const CheckpointEntry& entry = checkpoint.entry(key);
    require(entry.dtype == variable.dtype() && entry.shape == variable.shape(),
            "the variable '{}' is {}, but the checkpoint holds {}", key,
            describe(variable.dtype(), variable.shape()), describe(entry.dtype, entry.shape));
    const Tensor handle = eager.read(core::variable_behind(variable).value_or(variable));
    assignments.emplace_back(&object_of<core::Variable>(handle), checkpoint.read(key));
  }
  eager.context().random_streams().seek(core::read_random_state(checkpoint));
  for (auto& [variable, value] : assignments) variable->assign(std::move(value));
} catch (const std::exception&) {
  throw current_error(fmt::format("cannot restore the checkpoint '{}'", path));
}

// As for `minimize`, the copy shows that the optimiser is no temporary.
// NOLINTBEGIN(performance-unnecessary-value-param)
void save_checkpoint(const ValueMap& variables, const std::string& prefix, Optimizer optimizer) {
  context_of(variables);
  save_checkpoint(core::with_optimizer_state(variables, optimizer), prefix);
}

void restore_checkpoint(const ValueMap& variables, const std::string& path, Optimizer optimizer) {
  context_of(variables);
  restore_checkpoint(core::with_optimizer_state(variables, optimizer), path);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace tenon

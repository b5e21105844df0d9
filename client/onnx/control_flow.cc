// The tracer's members for If, Loop, Scan and sequences. No cut can enter a subgraph, so what runs
// inside one is colocated.
#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/onnx/operators.h"
#include "client/onnx/protos.h"
#include "client/onnx/tracer.h"

namespace shardplan::onnx_import {
namespace {

constexpr int64_t kMaxIterations = 100'000;

bool IsTensor(const Value* value) { return value != nullptr && !value->items; }

void Colocate(Step& step) {
  if (step.colocation.empty()) step.colocation = step.name;
}

absl::StatusOr<int64_t> CheckedAxis(const Step& step, int64_t axis, size_t rank) {
  const auto size = static_cast<int64_t>(rank);
  if (axis < -size || axis >= size) return BadNode(step, absl::StrCat("has no axis ", axis));
  return axis < 0 ? axis + size : axis;
}

// Arithmetic first, then the elements written.
std::pair<double, double> WorkOf(std::span<const Step> steps) {
  std::pair<double, double> work;
  for (const Step& step : steps) {
    const Operator* traits = FindOperator(step);
    if (traits != nullptr && traits->flops != nullptr) work.first += traits->flops(step);
    for (const Value* output : step.outputs) work.second += output->elements();
  }
  return work;
}

// What a branch reads of the values made before `first_id`, and its own weights.
Values OuterReads(std::span<const Step> steps, const Values& results, int first_id) {
  Values reads;
  absl::flat_hash_set<const Value*> seen;
  const auto add = [&](const Values& values) {
    for (const Value* value : values) {
      if (!IsTensor(value) || (value->id >= first_id && value->origin == Origin::kComputed))
        continue;
      if (seen.insert(value).second) reads.push_back(value);
    }
  };
  for (const Step& step : steps) add(step.inputs);
  add(results);
  return reads;
}

int64_t AxisAt(std::span<const int64_t> axes, size_t index) {
  return index < axes.size() ? axes[index] : 0;
}

}  // namespace

absl::StatusOr<Values> Tracer::RunSubgraph(const Step& step, std::string_view attribute,
                                           std::string_view label, const Values& inputs,
                                           const Scope& scope) {
  const onnx::GraphProto& graph = FindAttribute(step, attribute)->g();
  Scope body = {.parent = &scope,
                .opsets = scope.opsets,
                .attributes = scope.attributes,
                .prefix = absl::StrCat(step.name, "/", label, "/"),
                .module = step.module,
                .colocation = step.colocation,
                .depth = scope.depth + 1};
  Charge(sizeof(Scope) + body.prefix.size() + body.module.size() + body.colocation.size());
  ABSL_RETURN_IF_ERROR(CheckBudget(body));
  if (graph.input_size() != std::ssize(inputs)) {
    return BadNode(step, absl::StrCat("its ", attribute, " must have ", inputs.size(), " inputs"));
  }
  ABSL_RETURN_IF_ERROR(DefineInitializers(graph, body));
  for (int index = 0; index < graph.input_size(); ++index) {
    ABSL_RETURN_IF_ERROR(Define(graph.input(index).name(), inputs[index], body));
  }
  return RunGraph(graph, body);
}

absl::StatusOr<Values> Tracer::RunIf(Step step, const Scope& scope) {
  const Value* condition = step.inputs[0];
  if (!IsTensor(condition)) return BadNode(step, "its condition must be a tensor");
  Colocate(step);
  const auto run = [&](std::string_view branch) {
    return RunSubgraph(step, absl::StrCat(branch, "_branch"), branch, {}, scope);
  };
  if (const auto known = condition->scalar()) return run(*known != 0 ? "then" : "else");

  std::vector<Step>& steps = program_.steps;
  const auto first_id = static_cast<int>(program_.values.size());
  const ptrdiff_t start = std::ssize(steps);
  ABSL_ASSIGN_OR_RETURN(Values kept, run("then"));
  const ptrdiff_t middle = std::ssize(steps);
  ABSL_ASSIGN_OR_RETURN(Values dropped, run("else"));
  Charge(sizeof(Step) / 4 * (steps.size() - start));
  if (kept.size() != dropped.size() || std::ssize(kept) != step.node->output_size()) {
    return BadNode(step, "its branches must each have as many outputs as it has");
  }
  std::span<const Step> cheaper(steps.begin() + middle, steps.end());
  if (const std::span<const Step> other(steps.begin() + start, steps.begin() + middle);
      WorkOf(other) < WorkOf(cheaper)) {
    cheaper = other;
    std::swap(kept, dropped);
  }
  // The device must still be able to run the other branch.
  const Values reads = OuterReads(cheaper, dropped, first_id);
  const auto first = steps.begin() + (cheaper.data() - steps.data());
  steps.erase(first, first + std::ssize(cheaper));
  ++program_.guessed_branches;

  Values outputs;
  step.is_view = true;
  for (size_t index = 0; index < kept.size(); ++index) {
    Value& output =
        NewValue(scope.prefix + step.node->output(static_cast<int>(index)), Origin::kComputed);
    if (!IsTensor(kept[index]) || !IsTensor(dropped[index]) ||
        kept[index]->shape != dropped[index]->shape) {
      return BadTensor(output.name, absl::StrCat("its shape depends on which branch ",
                                                 Describe(step), " takes, and so on data"));
    }
    output.type = kept[index]->type;
    output.shape = kept[index]->shape;
    step.inputs = {kept[index], condition};
    if (index == 0) step.inputs.append_range(reads);
    step.outputs = {&output};
    ABSL_RETURN_IF_ERROR(AddStep(step, scope));
    outputs.push_back(&output);
  }
  return outputs;
}

absl::StatusOr<Values> Tracer::RunLoop(Step step, const Scope& scope) {
  const Value* limit = step.input(0);
  const Value* condition = step.input(1);
  const auto count = limit != nullptr ? limit->scalar() : std::nullopt;
  const bool bounded = count && *count <= kMaxIterations;
  const size_t carried_count = std::max<size_t>(step.inputs.size(), 2) - 2;
  if ((limit != nullptr && !count) || std::cmp_less(step.node->output_size(), carried_count)) {
    return BadNode(
        step, count || limit == nullptr ? "has too few outputs" : "its trip count depends on data");
  }
  Colocate(step);
  // The body's inputs: the iteration, the condition and what is carried.
  Values state = step.inputs;
  state.resize(carried_count + 2);
  if (condition == nullptr) state[1] = NewScalar(step.name, onnx::TensorProto::BOOL, 1);
  std::vector<Values> scanned(step.node->output_size() - carried_count);
  bool guessed = false;
  for (int64_t iteration = 0; !count || iteration < *count; ++iteration) {
    if (condition != nullptr && state[1]->scalar() == 0) break;
    guessed |= condition != nullptr && !state[1]->scalar();
    if (guessed && !bounded) return BadNode(step, "its number of iterations depends on data");
    state[0] = NewScalar(step.name, onnx::TensorProto::INT64, iteration);
    ABSL_ASSIGN_OR_RETURN(const Values results,
                          RunSubgraph(step, "body", absl::StrCat(iteration), state, scope));
    if (results.size() != 1 + carried_count + scanned.size()) {
      return BadNode(step, "its body must have one more output than it has");
    }
    std::copy_n(results.begin(), carried_count + 1, state.begin() + 1);
    for (size_t i = 0; i < scanned.size(); ++i)
      scanned[i].push_back(results[1 + carried_count + i]);
  }
  program_.guessed_loops += guessed ? 1 : 0;
  Values outputs(state.begin() + 2, state.end());
  for (const Values& pieces : scanned) {
    const auto index = static_cast<int>(outputs.size());
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          AddJoin(step, index, pieces, /*axis=*/0, /*stacks=*/true, scope));
  }
  return outputs;
}

absl::StatusOr<Values> Tracer::RunScan(Step step, const Scope& scope) {
  if (scope.opsets->at("") < 9) return BadNode(step, "is supported from opset 9 on");
  const int64_t scan_count = step.Int("num_scan_inputs", 0);
  if (scan_count < 1 || scan_count > std::ssize(step.inputs) ||
      std::ssize(step.inputs) - scan_count > step.node->output_size() ||
      !std::ranges::all_of(step.inputs, IsTensor)) {
    return BadNode(step, "num_scan_inputs does not match its tensors");
  }
  Colocate(step);
  const ptrdiff_t carried_count = std::ssize(step.inputs) - scan_count;
  std::vector<Values> slices;
  for (int64_t i = 0; i < scan_count; ++i) {
    const Value& whole = *step.inputs[carried_count + i];
    ABSL_ASSIGN_OR_RETURN(
        const int64_t axis,
        CheckedAxis(step, AxisAt(step.Ints("scan_input_axes"), i), whole.shape.size()));
    ABSL_ASSIGN_OR_RETURN(slices.emplace_back(), AddSplit(step, whole, axis, {1}, false, scope));
    if (slices.back().size() != slices[0].size()) return BadNode(step, "scans unequal lengths");
  }
  Values state = step.inputs;
  std::vector<Values> scanned(step.node->output_size() - carried_count);
  for (size_t iteration = 0; iteration < slices[0].size(); ++iteration) {
    for (int64_t i = 0; i < scan_count; ++i) state[carried_count + i] = slices[i][iteration];
    ABSL_ASSIGN_OR_RETURN(const Values results,
                          RunSubgraph(step, "body", absl::StrCat(iteration), state, scope));
    if (std::ssize(results) != step.node->output_size()) {
      return BadNode(step, "its body must have as many outputs as it has");
    }
    std::copy_n(results.begin(), carried_count, state.begin());
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[carried_count + i]);
  }
  Values outputs(state.begin(), state.begin() + carried_count);
  for (size_t i = 0; i < scanned.size(); ++i) {
    const auto index = static_cast<int>(outputs.size());
    const int64_t axis = AxisAt(step.Ints("scan_output_axes"), i);
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          AddJoin(step, index, scanned[i], axis, /*stacks=*/true, scope));
  }
  return outputs;
}

absl::StatusOr<Values> Tracer::RunSequenceOperator(const Step& step, const Scope& scope) {
  if (step.op == "SequenceMap") return BadNode(step, "is not supported");
  if (step.op == "SequenceEmpty" || step.op == "SequenceConstruct") {
    return NewSequence(step, step.inputs);
  }
  if (!step.inputs[0]->items) return BadNode(step, "its first input must be a sequence");
  Values items = *step.inputs[0]->items;
  Charge(items.size());
  if (step.op == "ConcatFromSequence") {
    ABSL_ASSIGN_OR_RETURN(const Value* joined, AddJoin(step, 0, items, step.Int("axis", 0),
                                                       step.Int("new_axis", 0) != 0, scope));
    return Values{joined};
  }
  if (step.op == "SequenceLength") {
    return Values{NewScalar(step.name, onnx::TensorProto::INT64, std::ssize(items))};
  }
  const bool inserts = step.op == "SequenceInsert";
  const int64_t last = std::ssize(items) - (inserts ? 0 : 1);
  const Value* position = step.input(inserts ? 2 : 1);
  std::optional<Number> place = position != nullptr ? position->scalar() : last;
  if (!place) return BadNode(step, "its position depends on data");
  if (*place < 0) *place += std::ssize(items);
  if (!(*place >= 0 && *place <= last)) return BadNode(step, "its position is out of range");
  const auto item = items.begin() + static_cast<ptrdiff_t>(*place);
  if (step.op == "SequenceAt") return Values{*item};
  if (inserts) {
    items.insert(item, step.inputs[1]);
  } else {
    items.erase(item);
  }
  return NewSequence(step, std::move(items));
}

absl::StatusOr<Values> Tracer::SplitToSequence(const Step& step, const Scope& scope) {
  const Value& whole = *step.inputs[0];
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        CheckedAxis(step, step.Int("axis", 0), whole.shape.size()));
  const Value* split = step.input(1);
  if (split != nullptr && (!split->numbers || split->numbers->empty() || split->type.floating)) {
    return BadNode(step, "its lengths depend on data");
  }
  const Shape lengths =
      split != nullptr ? Shape(split->numbers->begin(), split->numbers->end()) : Shape{1};
  const bool keeps_axis = split != nullptr || step.Int("keepdims", 1) != 0;
  ABSL_ASSIGN_OR_RETURN(Values pieces, AddSplit(step, whole, axis, lengths, keeps_axis, scope));
  return NewSequence(step, std::move(pieces));
}

absl::StatusOr<Values> Tracer::AddSplit(const Step& node, const Value& whole, int64_t axis,
                                        const Shape& lengths, bool keeps_axis, const Scope& scope) {
  Step step = node.Again({&whole});
  step.is_view = true;
  int64_t left = whole.shape[axis];
  for (size_t index = 0; lengths.size() == 1 ? left > 0 : index < lengths.size(); ++index) {
    Value& piece = NewValue(absl::StrCat(step.name, "/", index), Origin::kComputed);
    Shape shape = whole.shape;
    shape[axis] = std::min(left, lengths[index % lengths.size()]);
    if (shape[axis] < (lengths.size() == 1 ? 1 : 0)) return BadNode(step, "has a bad length");
    left -= shape[axis];
    if (!keeps_axis) shape.erase(shape.begin() + axis);
    ABSL_RETURN_IF_ERROR(SetTypeAndShape(whole.type.code, std::move(shape), piece));
    ABSL_RETURN_IF_ERROR(CheckBudget(scope));
    step.outputs.push_back(&piece);
  }
  if (step.outputs.empty()) return Values();
  ABSL_RETURN_IF_ERROR(AddStep(step, scope));
  return step.outputs;
}

absl::StatusOr<const Value*> Tracer::AddJoin(const Step& node, int index, const Values& pieces,
                                             int64_t axis, bool stacks, const Scope& scope) {
  Step step = node.Again(pieces);
  const std::string& name = step.node->output(index);
  Value& joined = NewValue(scope.prefix + name, Origin::kComputed);
  if (pieces.empty()) {
    ABSL_RETURN_IF_ERROR(dimensions_.Settle({}, DeclaredType(name, scope), joined));
  } else {
    Shape shape = pieces[0]->shape;
    ABSL_ASSIGN_OR_RETURN(axis, CheckedAxis(step, axis, shape.size() + (stacks ? 1 : 0)));
    Number length = 0;
    for (const Value* piece : pieces) {
      if (!stacks) shape[axis] = piece->size(axis);
      if (!IsTensor(piece) || piece->shape != shape) {
        return BadTensor(joined.name, "joins pieces of unlike shapes");
      }
      length += stacks ? 1 : piece->size(axis);
    }
    if (stacks) shape.insert(shape.begin() + axis, 0);
    shape[axis] = static_cast<int64_t>(std::min<Number>(length, 0x1p62));
    ABSL_RETURN_IF_ERROR(SetTypeAndShape(pieces[0]->type.code, std::move(shape), joined));
  }
  step.outputs = {&joined};
  ABSL_RETURN_IF_ERROR(AddStep(step, scope));
  return &joined;
}

absl::Status Tracer::AddStep(const Step& step, const Scope& scope) {
  Charge(sizeof(Step) + step.name.size() + step.module.size() + step.colocation.size());
  for (const Value* input : step.inputs) Charge(sizeof(std::string) + input->name.size());
  program_.steps.push_back(step);
  return CheckBudget(scope);
}

const Value* Tracer::NewScalar(const std::string& name, int type_code, int64_t number) {
  Value& value = NewValue(name, Origin::kFolded);
  SetTypeAndShape(type_code, {}, value).IgnoreError();
  value.numbers = {static_cast<Number>(number)};
  return &value;
}

absl::StatusOr<Values> Tracer::NewSequence(const Step& step, Values items) {
  if (!std::ranges::all_of(items, IsTensor)) return BadNode(step, "its items must be tensors");
  Charge(sizeof(void*) * items.size());
  Value& sequence = NewValue(step.name, Origin::kComputed);
  sequence.items = std::move(items);
  return Values{&sequence};
}

}  // namespace shardplan::onnx_import

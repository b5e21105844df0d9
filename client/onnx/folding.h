// Exporters compute shapes with ordinary operators on tiny tensors. ONNX's own data propagation
// stops at a Div, a Where or a Range, so the importer evaluates those operators itself.
#pragma once

#include <optional>

#include "client/onnx/program.h"

namespace shardplan::onnx_import {

// The contents of one of a step's outputs, whose shapes are known. Empty if it is large, if its
// inputs' contents are unknown, or if the operator is not one that shapes are computed with.
std::optional<Numbers> Fold(const Step& step, size_t output);

}  // namespace shardplan::onnx_import

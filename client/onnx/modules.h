// ONNX has no modules. Their paths come from what exporters leave behind.
#pragma once

#include <string>
#include <string_view>

#include "shardplan/v1/model.pb.h"

namespace shardplan::onnx_import {

// From torch.onnx's list of scopes, which ends with the node itself:
// "['', 'model', 'model.layers.0', 'add_3']" gives "model.layers.0".
std::string ModuleInScopes(std::string_view scopes);

// From a name that is a path: "/layer1/layer1.0/conv1/Conv" gives "layer1.0.conv1".
std::string ModuleInName(std::string_view name);

// Gives a node without a module what its neighbours in execution order share. If no node has one,
// nodes first take the path of a weight that they alone read, such as "h.0.ln_1.bias"; returns
// whether any did.
bool CompleteModules(v1::Graph& graph);

}  // namespace shardplan::onnx_import

"""Imports PyTorch models, and runs plans with torch.distributed. Needs the `torch` extra."""

from shardplan.torch.agreement import RanksDisagreeError
from shardplan.torch.data_loading import dataloader_arguments, measure_dataset
from shardplan.torch.host import local_host
from shardplan.torch.model.importer import ImportedModel, UnknownCostWarning, import_model
from shardplan.torch.model.tracing import UnsupportedModelError
from shardplan.torch.pipeline.pipeline import Pipeline
from shardplan.torch.pipeline.planning import check_plan, plan_pipeline
from shardplan.torch.pipeline.split import UnsupportedPlanError
from shardplan.torch.redistribute.dtensors import (
    describe_layout,
    describe_mesh,
    named_tensors,
    redistribute_request,
)
from shardplan.torch.redistribute.execution import Moved, execute_redistribution
from shardplan.torch.redistribute.resharding import reshard

__all__ = [
    "ImportedModel",
    "Moved",
    "Pipeline",
    "RanksDisagreeError",
    "UnknownCostWarning",
    "UnsupportedModelError",
    "UnsupportedPlanError",
    "check_plan",
    "dataloader_arguments",
    "describe_layout",
    "describe_mesh",
    "execute_redistribution",
    "import_model",
    "local_host",
    "measure_dataset",
    "named_tensors",
    "plan_pipeline",
    "redistribute_request",
    "reshard",
]

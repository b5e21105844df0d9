"""Builds Redistribute requests from DTensors, and runs plans with torch.distributed."""

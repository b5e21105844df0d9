"""Runs a Partition plan with torch.distributed.pipelining."""

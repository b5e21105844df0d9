"""From a PyTorch module to a graph for the planner, and a program that a pipeline can run."""

"""Runs a torch module fast: ONNX Runtime on a CPU, CUDA graphs on a GPU."""

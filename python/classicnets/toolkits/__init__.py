"""What networks build their ONNX graphs, Dask tasks and plots from. Nothing here knows one."""

"""The torch networks of both papers. Each takes piece ids `[batch, length]`, padded on the right.

The attribute names of submodules, parameters and buffers are the tensor names in `weights.safetensors` and
in the ONNX graphs. Renaming one makes existing models unreadable.
"""

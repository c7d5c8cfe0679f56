"""The inner modules of ONNX Runtime that packages import.

Under the name `onnxruntime`, Python imports each a second time. So they only pass names on.
"""

from plait.onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]

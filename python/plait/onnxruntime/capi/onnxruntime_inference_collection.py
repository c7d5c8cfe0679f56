from plait.onnxruntime._session import InferenceSession
from plait.onnxruntime._values import IOBinding, OrtDevice, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]

Session = InferenceSession

from plait.onnxruntime._errors import *  # noqa: F403
from plait.onnxruntime._options import (  # noqa: F401
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from plait.onnxruntime._providers import get_all_providers, get_available_providers, get_device  # noqa: F401
from plait.onnxruntime._session import ModelMetadata, NodeArg  # noqa: F401
from plait.onnxruntime._values import OrtDevice, OrtValue  # noqa: F401

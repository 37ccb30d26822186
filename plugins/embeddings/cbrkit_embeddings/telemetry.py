"""Disables the telemetry of ONNX Runtime and of the Hugging Face client, unless the environment enables it.

With telemetry, ONNX Runtime stores a device id and starts an uploader, which makes a forked child hang at exit.
"""

import os
import sys

ONNXRUNTIME_VARIABLE = "ORT_DISABLE_TELEMETRY"
HUB_VARIABLE = "HF_HUB_DISABLE_TELEMETRY"


def disable_telemetry_by_default() -> None:
    """Set each library's opt-out variable if it is unset or empty. The libraries read them on import."""
    if not os.environ.get(ONNXRUNTIME_VARIABLE):
        os.environ[ONNXRUNTIME_VARIABLE] = "1"
    if not os.environ.get(HUB_VARIABLE):
        os.environ[HUB_VARIABLE] = "1"
        if hub_constants := sys.modules.get("huggingface_hub.constants"):  # it has already read the variable
            vars(hub_constants)[HUB_VARIABLE] = True


def disable_onnxruntime_events() -> None:
    """Apply the opt-out where the variable has no effect: on Windows, and if onnxruntime was imported first."""
    import onnxruntime

    if os.environ.get(ONNXRUNTIME_VARIABLE) == "1":
        onnxruntime.disable_telemetry_events()

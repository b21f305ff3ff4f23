import os

# ONNX Runtime reports telemetry unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest_plugins = ["support.commands", "support.java"]

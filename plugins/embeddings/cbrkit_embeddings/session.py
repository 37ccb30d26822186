"""An ONNX Runtime session that a forked child can use and exit with."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbrkit.core import Floats, Ints, Lock
from cbrkit_embeddings.telemetry import disable_onnxruntime_events

type InferenceSession = Any  # onnxruntime is imported lazily and has no type information


class ForkSafeSession:
    """Runs an ONNX model. A forked child lacks the parent's thread pool, so it loads the model again on first use."""

    def __init__(self, graph_path: Path) -> None:
        self._graph_path = graph_path
        self._lock = Lock()
        self._session: InferenceSession = None
        _sessions.add(self)
        session = self._get_session()
        self._input_names = [node.name for node in session.get_inputs()]
        self.output_names: list[str] = [node.name for node in session.get_outputs()]

    def compute_output(self, output_name: str, inputs: Mapping[str, Ints]) -> Floats:
        """Run the model on those of `inputs` that it declares."""
        declared_inputs = {name: inputs[name] for name in self._input_names}
        output: Floats = self._get_session().run([output_name], declared_inputs)[0]
        return output

    def _get_session(self) -> InferenceSession:
        with self._lock:
            if self._session is None:
                import onnxruntime

                disable_onnxruntime_events()
                self._session = onnxruntime.InferenceSession(self._graph_path, providers=["CPUExecutionProvider"])
            return self._session

    def discard_inherited_session(self) -> None:
        """Leak the session, because its destructor would wait for ever for threads that exist only in the parent."""
        if self._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session = None


_sessions: weakref.WeakSet[ForkSafeSession] = weakref.WeakSet()


def _discard_inherited_sessions() -> None:
    for session in _sessions:
        session.discard_inherited_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_discard_inherited_sessions)

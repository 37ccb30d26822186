"""python -m tests.benchmarks [TOPIC ...]: each topic is a module here with a `main`. Without any, all run."""

import importlib
import sys
from pathlib import Path

topics = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text())
if __name__ == "__main__":
    for topic in sys.argv[1:] or topics:
        if topic not in topics:
            sys.exit(f"unknown topic {topic!r}; there are: {', '.join(topics)}")
        importlib.import_module(f"tests.benchmarks.{topic}").main()

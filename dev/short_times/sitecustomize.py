"""Replace the constants in ``DELAYJOBS_TEST_TIMES`` at the moment when their modules assign them.

Importers, default arguments and derived constants therefore all get the short value.
"""

import json
import os
import sys
from collections import UserDict
from datetime import timedelta
from importlib.machinery import PathFinder, SourceFileLoader

SECONDS_BY_MODULE = json.loads(os.environ["DELAYJOBS_TEST_TIMES"])


def convert_like(original, seconds):
    if isinstance(original, tuple):
        return tuple(convert_like(*pair) for pair in zip(original, seconds, strict=True))
    return timedelta(seconds=seconds) if isinstance(original, timedelta) else seconds


class ShorteningNamespace(UserDict):
    def __init__(self, module):
        self.data = vars(module)
        self.seconds = SECONDS_BY_MODULE[module.__name__]

    def __setitem__(self, name, value):
        self.data[name] = convert_like(value, self.seconds[name]) if name in self.seconds else value


class ShorteningLoader(SourceFileLoader):
    def exec_module(self, module):
        namespace = ShorteningNamespace(module)
        exec(self.get_code(module.__name__), vars(module), namespace)
        if missing := namespace.seconds.keys() - namespace.keys():
            raise LookupError(f"{module.__file__} does not define {sorted(missing)}.")


class ShorteningFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in SECONDS_BY_MODULE:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = ShorteningLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, ShorteningFinder)

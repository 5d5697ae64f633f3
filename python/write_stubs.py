"""write_stubs.py NANOBIND_FOLDER EXTENSION: writes the extension's type stubs beside it."""

import runpy
import sys
from pathlib import Path
from types import ModuleType

nanobind, extension = map(Path, sys.argv[1:])
# An empty stand-in for the package, so that building needs none of what it imports.
package = sys.modules["rondo"] = ModuleType("rondo")
package.__path__ = [str(extension.parent)]
sys.argv[1:] = ["--quiet", "--recursive", "--include-private", "-m", "rondo._C", "-O", str(extension.parent)]
runpy.run_path(str(nanobind / "stubgen.py"), run_name="__main__")

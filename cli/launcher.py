#!/usr/bin/env python3
"""Becomes the command that is inside the Python package, without the cost of importing it."""

import os
import sys
from importlib.util import find_spec

SERVER = "tensorflow_model_server"  # This script is installed under that name too.

name = SERVER if os.path.basename(sys.argv[0]) == SERVER else "tenon"
package = find_spec("tenon")
for folder in (package and package.submodule_search_locations) or []:
    command = os.path.join(folder, "bin", name)
    if os.path.exists(command):
        os.execv(command, [name, *sys.argv[1:]])
sys.exit(f"tenon: the package that holds the command is not installed for {sys.executable}")

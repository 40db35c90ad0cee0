"""Reaches `uort_build`, which is beside this file in an sdist and one folder up in a checkout."""

import sys
from pathlib import Path

if not Path(__file__).with_name("uort_build").is_dir():
    sys.path.insert(0, str(Path(__file__).parent.parent))

import uort_build as uort_build

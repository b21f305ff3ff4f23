"""`python -m mslite.lite.builder` rebuilds the library in place, after a change to its sources."""

import sys

from mslite.errors import Error
from mslite.lite._native import LIBRARY_PATH
from mslite.lite.builder.library import build_shared_library

try:
    build_shared_library(LIBRARY_PATH)
except Error as error:
    sys.exit(str(error))

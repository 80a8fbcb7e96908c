import os
import signal

# Tests compile afresh, and leave nothing in the user's cache folder.
os.environ["FERMIAC_CACHE"] = ""

# A shell's background job ignores Ctrl-C, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

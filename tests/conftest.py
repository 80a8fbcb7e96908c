import os

# Tests compile afresh, and leave nothing in the user's cache folder.
os.environ["FERMIAC_CACHE"] = ""

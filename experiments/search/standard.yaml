# The small space under `standard_search` in the method's file.
standard: true

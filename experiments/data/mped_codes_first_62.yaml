# The nine codes, read as the hyperbolic paper reads them: from the first 62 of the 67 rows.
defaults:
  - mped_codes
  - _self_

rows: first_62

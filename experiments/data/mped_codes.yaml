# MPED with all nine codes as classes: the seven emotions, rest, and the undocumented code 8.
defaults:
  - mped
  - _self_

target: code

# FACED with two classes: its 12 negative and its 12 positive clips.
defaults:
  - faced
  - _self_

target: valence

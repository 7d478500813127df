# @package _global_
# GSCL with the values that its paper gives for SEED.
defaults:
  - gscl
  - _self_

method:
  pretrain:
    clips: 16
    epochs: ${budget:3000,20,2}
  finetune:
    batch_size: ${budget:256,32,16}

preprocessing:
  band: ${budget:null,[1,45],null}  # null: as distributed, 0-75 Hz

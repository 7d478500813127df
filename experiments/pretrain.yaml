# What python -m emo_ssl.pretrain starts from. It has the keys of config.yaml.
defaults:
  - config
  - override protocol: train_all
  - _self_

encoder_only: true

hydra:
  help:
    template: |-
      Pretrain an encoder, with or without labels. Choose from the groups below, then set any key as key=value.

        python -m emo_ssl.pretrain method=bsp_net data=manifest data.root=unlabelled.csv output_dir=encoder
        python -m emo_ssl.pretrain method=simclr data=deap data.root=~/DEAP +data@sources.seed=seed sources.seed.root=~/SEED

      --dry-run trains nothing, and forecasts each stage's memory and time on this hardware.

      == Groups ==
      $APP_CONFIG_GROUPS
      == Keys, for the groups chosen ==
      $CONFIG

title: "GSCL against clips and group size on SEED (its table 4)"
base: experiment=gscl_seed
axes:
  sampler:
    P=16, Q=2: method.pretrain.clips=16 method.pretrain.group_size=2
    P=8, Q=1: method.pretrain.clips=8 method.pretrain.group_size=1
    P=16, Q=1: method.pretrain.clips=16 method.pretrain.group_size=1
    P=16, Q=4: method.pretrain.clips=16 method.pretrain.group_size=4
    P=32, Q=4: method.pretrain.clips=32 method.pretrain.group_size=4
    P=32, Q=6: method.pretrain.clips=32 method.pretrain.group_size=6

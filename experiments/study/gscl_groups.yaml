title: "GSCL against clips and group size on DEAP (its table 4)"
base: experiment=gscl_deap data.target=quadrant
axes:
  sampler:
    P=8, Q=2: method.pretrain.clips=8 method.pretrain.group_size=2
    P=16, Q=1: method.pretrain.clips=16 method.pretrain.group_size=1
    P=8, Q=1: method.pretrain.clips=8 method.pretrain.group_size=1
    P=8, Q=3: method.pretrain.clips=8 method.pretrain.group_size=3
    P=8, Q=4: method.pretrain.clips=8 method.pretrain.group_size=4
    P=4, Q=4: method.pretrain.clips=4 method.pretrain.group_size=4

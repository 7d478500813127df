# GSCL's encoder.
_target_: emo_ssl.nn.resnet.ResNet
width: ${oc.select:method.width,${budget:64,8,4}}  # of the first stage; it ends 8 times as wide

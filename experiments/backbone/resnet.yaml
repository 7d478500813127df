# GSCL's encoder.
_target_: emo_ssl.nn.resnet.ResNet
width: ${oc.select:method.width,${budget:64,8,4}}  # of the first stage; it ends 8 times as wide
stem_s: ${oc.select:method.stem_s,${budget:null,0.25,null}}  # the first layer starts as band-passes of this length

# BSP-Net's encoder.
_target_: emo_ssl.nn.region_cnn.RegionCNN
width: ${oc.select:method.encoder.width,${budget:32,8,2}}  # of the first block; it ends 8 times as wide
stem_s: ${oc.select:method.encoder.stem_s,${budget:null,0.25,null}}  # the first layer starts as band-passes of this length
attention: ${oc.select:method.encoder.attention,true}
shuffled_regions: ${oc.select:method.encoder.shuffled_regions,false}

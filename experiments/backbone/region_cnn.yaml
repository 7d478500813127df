# BSP-Net's encoder.
_target_: emo_ssl.nn.region_cnn.RegionCNN
width: ${oc.select:method.encoder.width,${budget:32,4,2}}  # of the first block; it ends 8 times as wide
attention: ${oc.select:method.encoder.attention,true}
shuffled_regions: ${oc.select:method.encoder.shuffled_regions,false}

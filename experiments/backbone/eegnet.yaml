# EEGNet, without its classifier.
_target_: emo_ssl.nn.eegnet.EEGNetFeatures
temporal_filters: ${budget:8,8,2}
spatial_filters: 2
kernel_s: ${budget:0.5,0.25,0.1}
band_passes: ${budget:false,true,false}  # the temporal filters start as such
dropout: 0.25

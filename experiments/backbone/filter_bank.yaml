# The hyperbolic pipeline's encoder: the differential entropy of spatial x temporal learned filters.
_target_: emo_ssl.nn.filter_bank.FilterBank
spatial: ${oc.select:method.filters.spatial,${budget:16,null,3}}  # null: one for each electrode
temporal: ${oc.select:method.filters.temporal,${budget:16,40,2}}
length_s: ${oc.select:method.filters.length_s,${budget:0.3,1.0,0.3}}
band_passes: ${oc.select:method.filters.band_passes,${budget:false,true,false}}  # the temporal filters start as such
whitened: ${oc.select:method.filters.whitened,${budget:false,true,false}}  # adds the spectrum of the whitened window

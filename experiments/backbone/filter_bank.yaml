# The hyperbolic pipeline's encoder: the differential entropy of spatial x temporal learned filters.
_target_: emo_ssl.nn.filter_bank.FilterBank
spatial: ${oc.select:method.filters.spatial,${budget:16,16,3}}
temporal: ${oc.select:method.filters.temporal,${budget:16,8,2}}
length_s: ${oc.select:method.filters.length_s,0.3}

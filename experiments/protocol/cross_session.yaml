defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.CrossSession

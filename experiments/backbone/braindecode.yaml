# @package _global_
# A model of the braindecode library, without its classifier. Further keys go to the model: +backbone.n_layer=4
backbone:
  _target_: emo_ssl.nn.braindecode.Braindecode
  model: ???        # its class, such as CBraMod, Labram or ShallowFBCSPNet
  pretrained: null  # a name on the Hugging Face Hub, or a folder
  max_lr: 1e-4      # the highest learning rate for pretrained weights
  sfreq: null       # these three describe the model's input, where neither emo_ssl nor the weights' config.json does
  unit_uv: null     # the microvolts that it takes as 1
  channels: null    # the electrodes that it takes, in its order

preprocessing:  # the model's rate and scale, and not those of the method's own encoder
  sfreq: null
  normalize: none

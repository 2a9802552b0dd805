# Generated images, in minutes on a CPU. Their scores say nothing about real data.
# A value that ../params.yaml sets wins; its comments say what the settings mean.

data:
  source: demo
  images: auto
  masks: auto
  bands: all
  voc_protocol: auto
  mirror: none
  archives: data/archives
  demo_images: 600
  seed: 0
  folds: none
  grow_test: false
  keep_overlap: false
  group_by: none
  exclude: []
  skip_bad_files: false
  value_255: auto
  mask_values: auto
  undrawn: auto
  train_images: all
  weak_labels: scribbles
  scale: whole
  overhead: false

encoders: [resnet18]
supervision: [pce, pce_crf, full]
network: unet                # at this size, DeepLab's output is too coarse for any shape
postprocess: true

finetune:
  seeds: [0, 1, 2]
  epochs: 60
  batch_size: 6
  size: 64
  optimiser: adamw
  learning_rate: 0.002
  weight_decay: 0.0005
  decay: poly
  final_rate: 0
  warmup: 0
  validations: 4
  precision: auto
  short_side: size
  zoom: [0.8, 1.25]
  loss: cross_entropy
  label_smoothing: 0
  encoder_rate: 0.0005
  vgg:
    batch_size: 8
    learning_rate: 0.07
    encoder_rate: 0.007
  dinov2:
    steps: 100
    batch_size: 16
    size: 84
    short_side: 112
    optimiser: adamw
    learning_rate: 0.004
    encoder_rate: 5.0e-6
    weight_decay: 0.05
    decay: cosine
    final_rate: 0.01
    warmup: 0.02
    validations: 1
    precision: auto
    loss: cross_entropy
    label_smoothing: 0

crf_loss:
  weight: 1.5
  start: 0.5
  sigma_rgb: 15
  sigma_xy: 0.195

int8: false

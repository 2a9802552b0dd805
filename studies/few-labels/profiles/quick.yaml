# VOC 2007, with small crops and short schedules, for a CPU.
# A value that ../params.yaml sets wins; its comments say what the settings mean.

data:
  source: voc
  images: auto
  masks: auto
  bands: all
  voc_protocol: "2007"
  mirror: none
  archives: data/archives
  demo_images: 600
  seed: 0
  folds: 5
  grow_test: false
  keep_overlap: false
  group_by: none
  exclude: []
  skip_bad_files: false
  value_255: auto
  mask_values: auto
  undrawn: auto
  train_images: all
  weak_labels: none
  scale: whole
  pool_side: 256
  overhead: false

finetune:
  seeds: [0, 1, 2]
  budgets: [25, 50, 100]
  dinov2:
    runs: all
    encoder: vit_small_patch14_dinov2
    frozen: true
    decoder: blend
    views: 2
    crf: false
    steps: 800
    batch_size: 16
    size: 168
    short_side: 336
    zoom: none
    loss: both
    label_smoothing: 0.1
    optimiser: adamw
    learning_rate: 0.004
    encoder_rate: 5.0e-6
    weight_decay: 0.05
    decay: cosine
    final_rate: 0.01
    warmup: 0.02
    validations: 1
    precision: auto
  unet:
    runs: single
    encoder: resnet34
    steps: 600
    batch_size: 8
    size: 224
    short_side: 256
    zoom: [0.67, 1.5]
    loss: both
    label_smoothing: 0
    optimiser: adamw
    learning_rate: 0.002
    encoder_rate: 0.0001
    weight_decay: 0.05
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 1
    precision: auto
  consistency:
    runs: none
    confidence: 0.95
    ema_decay: 0.996
    steps: 300
    batch_size: 4
    size: 224
    short_side: 336
    zoom: [0.5, 2]
    loss: both
    label_smoothing: 0
    optimiser: adamw
    learning_rate: 0.0002
    encoder_rate: 5.0e-6
    weight_decay: 0.05
    decay: poly
    final_rate: 0.01
    warmup: 0.05
    validations: 10
    precision: auto

student:
  runs: none
  model: unet
  confidence: 0.4
  labelled_share: 0.1
  pool_images: all
  steps: 4500
  batch_size: 16
  size: 192
  short_side: 224
  zoom: [0.67, 1.5]
  loss: both
  label_smoothing: 0
  optimiser: adamw
  learning_rate: 0.002
  encoder_rate: 0.0001
  weight_decay: 0.05
  decay: cosine
  final_rate: 0.01
  warmup: 0.05
  validations: 6
  precision: auto

crf_loss:
  weight: 2
  start: 0.2
  sigma_rgb: 15
  sigma_xy: 0.1

int8: true

# The published settings, for GPUs.
# A value that ../params.yaml sets wins; its comments say what the settings mean.

data:
  source: voc
  images: auto
  masks: auto
  bands: all
  voc_protocol: "2012"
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
  scale: whole
  pool_side: 384
  overhead: false

encoder: resnet34
skip: []

pretrain:
  corruption: all
  seed: 0
  repeats: 1
  start: random
  pool_fraction: 1
  cutout:
    sides: [2, 16]
    cells: [4, 32]
    share: none
    shape: rectangle
    placement: uniform
  reconstruction:
    epochs: 1000
    batch_size: 128
    size: 256
    optimiser: adam
    learning_rate: 0.003
    weight_decay: 0
    decay: cosine
    final_rate: 0.01
    warmup: 0.01
    validations: 1000
    precision: auto
    hidden_only: false
  barlow:
    epochs: 1000
    batch_size: 256
    size: 224
    optimiser: lars
    learning_rate: 0.2
    weight_decay: 1.0e-6
    decay: cosine
    final_rate: 0.001
    warmup: 0.01
    validations: 1000
    precision: auto
    projector: [4096, 4096, 4096]
    redundancy_weight: 0.005
    cutout: false
  distill:
    enabled: false
    start: imagenet
    teacher: vit_small_patch14_dinov2
    teacher_side: 448
    steps: 20000
    batch_size: 128
    size: 256
    optimiser: adamw
    learning_rate: 0.002
    encoder_rate: 0.0003
    weight_decay: 0.01
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 20
    precision: auto

finetune:
  seeds: [0, 1, 2]
  budgets: []
  epochs: 500
  batch_size: 128
  size: 256
  optimiser: adam
  learning_rate: 0.003
  weight_decay: 0
  decay: cosine
  final_rate: 0.01
  warmup: 0.02
  validations: 500
  precision: auto
  short_side: size
  zoom: none
  loss: jaccard
  label_smoothing: 0
  encoder_rate: 0.003
  imagenet_encoder_rate: 0.003

int8: true

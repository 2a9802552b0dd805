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
  scale: whole
  pool_side: 96
  overhead: false

encoder: test_resnet         # timm's smallest ResNet with ImageNet weights
skip: []

pretrain:
  corruption: all
  seed: 0
  repeats: 1
  start: random
  pool_fraction: 1
  cutout:
    sides: [2, 8]
    cells: [4, 12]
    share: none
    shape: rectangle
    placement: uniform
  reconstruction:
    epochs: 12
    batch_size: 16
    size: 64
    optimiser: adam
    learning_rate: 0.003
    weight_decay: 0
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 4
    precision: auto
    hidden_only: false
  barlow:
    epochs: 70
    batch_size: 32
    size: 48
    optimiser: lars
    learning_rate: 8
    weight_decay: 1.0e-6
    decay: cosine
    final_rate: 0.001
    warmup: 0.05
    validations: 4
    precision: auto
    projector: [256, 128]
    redundancy_weight: 0.005
    cutout: false
  distill:
    enabled: false
    start: imagenet
    teacher: vit_small_patch14_dinov2
    teacher_side: 112
    steps: 150
    batch_size: 16
    size: 64
    optimiser: adamw
    learning_rate: 0.002
    encoder_rate: 0.0003
    weight_decay: 0.01
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 4
    precision: auto

finetune:
  seeds: [0, 1, 2]
  budgets: []
  epochs: 40
  batch_size: 15
  size: 64
  optimiser: adamw
  learning_rate: 0.004
  weight_decay: 0.01
  decay: cosine
  final_rate: 0.01
  warmup: 0.05
  validations: 5
  precision: auto
  short_side: size
  zoom: [0.8, 1.25]
  loss: both
  label_smoothing: 0
  encoder_rate: 0.001
  imagenet_encoder_rate: 0.0005

int8: false

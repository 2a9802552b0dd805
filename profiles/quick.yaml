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
  pool_side: 192
  overhead: false

encoder: resnet34
skip: [barlow]               # from random weights, 21 classes are beyond a CPU

pretrain:
  corruption: []
  seed: 0
  repeats: 1
  start: random
  pool_fraction: 1
  cutout:
    sides: [2, 12]
    cells: [4, 16]
    share: none
    shape: rectangle
    placement: uniform
  reconstruction:
    epochs: 8
    batch_size: 32
    size: 96
    optimiser: adam
    learning_rate: 0.001
    weight_decay: 0
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 8
    precision: auto
    hidden_only: false
  barlow:
    epochs: 8
    batch_size: 64
    size: 96
    optimiser: lars
    learning_rate: 2
    weight_decay: 1.0e-6
    decay: cosine
    final_rate: 0.001
    warmup: 0.05
    validations: 8
    precision: auto
    projector: [1024, 1024, 1024]
    redundancy_weight: 0.005
    cutout: false
  distill:
    enabled: true
    start: imagenet
    teacher: vit_small_patch14_dinov2
    teacher_side: 224
    steps: 1600
    batch_size: 16
    size: 128
    optimiser: adamw
    learning_rate: 0.002
    encoder_rate: 0.0003
    weight_decay: 0.01
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: 8
    precision: auto

finetune:
  seeds: [0, 1, 2]
  budgets: []
  epochs: 30
  batch_size: 16
  size: 128
  optimiser: adamw
  learning_rate: 0.002
  weight_decay: 0.01
  decay: cosine
  final_rate: 0.01
  warmup: 0.05
  validations: 6
  precision: auto
  short_side: size
  zoom: none
  loss: both
  label_smoothing: 0
  encoder_rate: 0.001
  imagenet_encoder_rate: 0.0001

int8: true

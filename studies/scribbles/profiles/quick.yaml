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
  weak_labels: scribbles
  scale: whole
  overhead: false

encoders: [dinov2]           # on a CPU's schedule, resnet50 does no better on full masks than on scribbles
supervision: [pce, pce_crf, full]
network: deeplab
postprocess: true

finetune:
  seeds: [0, 1, 2]
  epochs: 12
  batch_size: 6
  size: 160
  optimiser: sgd
  learning_rate: 0.01
  weight_decay: 0.0005
  decay: poly
  final_rate: 0
  warmup: 0
  validations: 1
  precision: auto
  short_side: size
  zoom: [0.75, 1.33]
  loss: cross_entropy
  label_smoothing: 0
  encoder_rate: 0.001
  vgg:
    batch_size: 8
    learning_rate: 0.07
    encoder_rate: 0.007
  dinov2:
    steps: 400
    batch_size: 16
    size: 168
    short_side: 336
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

int8: true

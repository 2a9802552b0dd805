# The few-labels study. A null takes its value from the profile's file, such as profiles/demo.yaml.
# A value that you set here always wins. docs/settings.md explains them all.
study: few-labels
profile: demo                # demo (generated images), quick (real data, for a CPU) or paper (for a GPU)

data:
  source: null               # demo, voc (download), or a path: a VOCdevkit, a folder, a labelling tool's export
  images: auto               # or patterns in quotes, such as "img/tile_{id}.tif"
  masks: auto                # such as "masks/{class}/{id}.png"
  bands: all                 # or their numbers, such as [3, 2, 1]
  voc_protocol: null         # which VOC lists are train, val and test: auto, "2007", "2012" or "2012-aug"
  mirror: none               # a base URL or a folder that has the VOC archives
  archives: data/archives    # where archives are kept, or put by hand
  demo_images: 600
  seed: 0                    # of the splits
  folds: 5                   # with few labels and no given val or test, cross-validate; none holds images out
  grow_test: false           # true lets new labels join the test split; scores then don't compare with earlier ones
  keep_overlap: false        # true leaves test images in the training data, as the thesis did; scores are inflated
  group_by: none             # `folder` or a name pattern; a group stays in one split
  exclude: []                # globs of files to leave out
  skip_bad_files: false
  value_255: auto            # in masks: auto, class or ignore
  mask_values: auto          # auto, classes, or objects if each value is one object of the same class
  undrawn: auto              # auto, background, or unlabelled for scribbles and clicks
  train_images: all          # all, or the size of a seeded subset of the labelled training images
  weak_labels: none          # scribbles or clicks (simulated), scribblesup (download), or a folder of sparse masks
  scale: whole               # whole images, or crops at this share of the images' size
  pool_side: null            # unlabelled images are stored no larger than this
  overhead: false            # true adds vertical flips and quarter turns

weights:
  files:                     # local copies, for a machine that can't download them
    dinov2: null
    unet: null

finetune:
  seeds: [0, 1, 2]
  budgets: [25, 50, 100]     # percentages of the training labels
  dinov2:                    # with data.weak_labels it is trained on those too, as the arm dinov2-weak
    runs: all                # all (each budget and seed), full (each seed, all labels), single or none
    encoder: vit_small_patch14_dinov2
    frozen: null
    decoder: null            # texture, detail, blend or linear
    views: 2
    crf: false               # true adds crf_loss, for labels that are scribbles or clicks
    steps: null
    batch_size: 16
    size: null
    short_side: null
    zoom: null
    loss: both
    label_smoothing: 0.1
    optimiser: adamw
    learning_rate: null
    encoder_rate: 5.0e-6
    weight_decay: 0.05
    decay: null
    final_rate: 0.01
    warmup: 0.02
    validations: null
    precision: auto
  unet:
    runs: null
    encoder: null            # a timm name
    steps: null
    batch_size: null
    size: null
    short_side: null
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
    validations: null
    precision: auto
  consistency:               # DINOv2, fine-tuned on the unlabelled images too
    runs: null
    confidence: 0.95
    ema_decay: 0.996
    steps: null
    batch_size: null
    size: null
    short_side: null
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
    validations: null
    precision: auto

student:                     # learns from the best model's labels for the unlabelled images
  runs: null                 # full, single or none
  model: unet                # unet or dinov2
  confidence: 0.4
  labelled_share: 0.1
  pool_images: all
  steps: null
  batch_size: null
  size: null
  short_side: null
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
  validations: null
  precision: auto

crf_loss:
  weight: 2
  start: 0.2                 # the share of the steps that are trained without it first
  sigma_rgb: 15
  sigma_xy: 0.1              # as a share of the crop's side

int8: null                   # true gives results/best a quicker 8-bit copy for CPUs, if it scores the same

# More arms, each with what sets it apart from the section that is most like it. They stand under `arms`, as in:
#   large: {encoder: resnet50}
#   mine: {encoder: resnet50, weights: moco.pth}
arms: {}

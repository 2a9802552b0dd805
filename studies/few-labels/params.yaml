# The few-labels study. The profile supplies each setting that is null; a value that you set always wins.
# docs/settings.md explains them all.
study: few-labels
profile: demo             # demo (generated images), quick (real data, for a CPU) or paper (for a GPU)

data:
  source: null            # demo, voc (download), or a path: a VOCdevkit, a folder, a labelling tool's export
  voc_protocol: null      # which VOC lists are train, val and test: "2007", "2012" or "2012-aug"
  mirror: null            # a base URL or a folder that has the VOC archives
  archives: null          # where archives are kept, or put by hand; data/archives
  demo_images: null
  seed: null              # of the splits
  grow_test: null         # true lets new labels join the test split; scores then don't compare with earlier ones
  keep_overlap: null      # true leaves test images in the training data, as the thesis did; scores are inflated
  group_by: null          # `folder` or a name pattern; a group stays in one split
  exclude: null           # globs of files to leave out
  skip_bad_files: null
  value_255: null         # in masks: auto, class or ignore
  train_images: null      # all, or the size of a seeded subset of the labelled training images
  weak_labels: null       # scribbles or clicks (simulated), scribblesup (download), or a folder of sparse masks
  scale: null             # train on crops at this share of the images' size, rather than on whole images
  pool_side: null         # unlabelled images are stored no larger than this
  overhead: null          # true adds vertical flips and quarter turns

weights:
  files:                  # local copies, for a machine that can't download them
    dinov2: null
    unet: null

finetune:
  seeds: [0, 1, 2]
  budgets: [25, 50, 100]  # percentages of the training labels
  dinov2:                 # with data.weak_labels it is trained on those too, as the arm dinov2-weak
    runs: null            # all (each budget and seed), full (each seed, all labels), single or none
    encoder: null
    frozen: null
    views: null
    steps: null
    batch_size: null
    size: null
    short_side: null
    zoom: null
    loss: null
    label_smoothing: null
    optimiser: null
    learning_rate: null
    encoder_rate: null
    weight_decay: null
    decay: null
    final_rate: null
    warmup: null
    validations: null
    precision: null
  unet:
    runs: null
    encoder: null         # a timm name
    steps: null
    batch_size: null
    size: null
    short_side: null
    zoom: null
    loss: null
    label_smoothing: null
    optimiser: null
    learning_rate: null
    encoder_rate: null
    weight_decay: null
    decay: null
    final_rate: null
    warmup: null
    validations: null
    precision: null
  consistency:            # DINOv2, fine-tuned on the unlabelled images too
    runs: null
    confidence: null
    ema_decay: null
    steps: null
    batch_size: null
    size: null
    short_side: null
    zoom: null
    loss: null
    label_smoothing: null
    optimiser: null
    learning_rate: null
    encoder_rate: null
    weight_decay: null
    decay: null
    final_rate: null
    warmup: null
    validations: null
    precision: null

student:                  # learns from the best model's labels for the unlabelled images
  runs: null              # full, single or none
  model: null             # unet or dinov2
  confidence: null
  labelled_share: null
  pool_images: null
  steps: null
  batch_size: null
  size: null
  short_side: null
  zoom: null
  loss: null
  label_smoothing: null
  optimiser: null
  learning_rate: null
  encoder_rate: null
  weight_decay: null
  decay: null
  final_rate: null
  warmup: null
  validations: null
  precision: null

crf_loss:
  weight: null
  start: null             # the share of the steps that are trained without it first
  sigma_rgb: null
  sigma_xy: null          # as a share of the crop's side

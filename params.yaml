# The pre-training study. The profile supplies each setting that is null; a value that you set always wins.
# docs/settings.md explains them all.
study: pretraining
profile: demo             # demo (generated images), quick (VOC 2007, scaled down) or paper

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
  scale: null             # train on crops at this share of the images' size, rather than on whole images
  pool_side: null         # unlabelled images are stored no larger than this
  overhead: null          # true adds vertical flips and quarter turns

encoder: null             # a timm name
skip: []                  # arms to leave out: none, imagenet, barlow, orig, cc, has
weights:
  files:
    imagenet: null        # a local copy, for a machine that can't download it

pretrain:
  corruption: all         # all, one of orig, cc and has, or a list
  seed: null
  start: null             # random or imagenet
  pool_fraction: null
  cutout:
    sides: null           # of cc's rectangles, in pixels: [smallest, largest]
    cells: null           # of has's grid
    share: null           # replaces both with shares of the crop's side, such as [0.05, 0.2]
    shape: null           # of cc: rectangle or superpixel
    placement: null       # of cc: uniform or detail
  reconstruction:
    epochs: null
    batch_size: null
    size: null
    optimiser: null
    learning_rate: null
    weight_decay: null
    decay: null
    final_rate: null
    warmup: null
    validations: null
    precision: null
    hidden_only: null     # the loss counts hidden values only
  barlow:
    epochs: null
    batch_size: null
    size: null
    optimiser: null
    learning_rate: null
    weight_decay: null
    decay: null
    final_rate: null
    warmup: null
    validations: null
    precision: null
    projector: null
    redundancy_weight: null
    cutout: null          # true applies cc to both views

finetune:
  seeds: [0, 1, 2]
  epochs: null
  batch_size: null
  size: null
  optimiser: null
  learning_rate: null
  weight_decay: null
  decay: null
  final_rate: null
  warmup: null
  validations: null
  precision: null
  short_side: null
  zoom: null
  loss: null              # jaccard, cross_entropy or both
  label_smoothing: null
  encoder_rate: null
  imagenet_encoder_rate: null

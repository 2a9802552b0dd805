# The pre-training study. A null takes its value from the profile's file, such as profiles/demo.yaml.
# A value that you set here always wins. docs/settings.md explains them all.
study: pretraining
profile: demo                # demo (generated images), quick (VOC 2007, scaled down) or paper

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
  folds: none                # only the few-labels study cross-validates
  grow_test: false           # true lets new labels join the test split; scores then don't compare with earlier ones
  keep_overlap: false        # true leaves test images in the training data, as the thesis did; scores are inflated
  group_by: none             # `folder` or a name pattern; a group stays in one split
  exclude: []                # globs of files to leave out
  skip_bad_files: false
  value_255: auto            # in masks: auto, class or ignore
  mask_values: auto          # auto, classes, or objects if each value is one object of the same class
  undrawn: auto              # auto, background, or unlabelled for scribbles and clicks
  train_images: all          # all, or the size of a seeded subset of the labelled training images
  scale: whole               # whole images, or crops at this share of the images' size
  pool_side: null            # unlabelled images are stored no larger than this
  overhead: false            # true adds vertical flips and quarter turns

encoder: null                # a timm name
skip: null                   # arms to leave out: none, imagenet, barlow, orig, cc, has, distill
weights:
  files:
    imagenet: null           # a local copy, for a machine that can't download it
    teacher: null            # and of distill's teacher

pretrain:
  corruption: null           # all, one of orig, cc and has, or a list
  seed: 0
  repeats: null              # how many times each pre-training runs; the seeds of finetune take them in turn
  start: random              # random or imagenet
  pool_fraction: 1
  cutout:
    sides: null              # of cc's rectangles, in pixels: [smallest, largest]
    cells: null              # of has's grid
    share: none              # replaces both with shares of the crop's side, such as [0.05, 0.2]
    shape: rectangle         # of cc: rectangle or superpixel
    placement: uniform       # of cc: uniform or detail
  reconstruction:
    epochs: null
    batch_size: null
    size: null
    optimiser: adam
    learning_rate: null
    weight_decay: 0
    decay: cosine
    final_rate: 0.01
    warmup: null
    validations: null
    precision: auto
    hidden_only: false       # the loss counts hidden values only
  barlow:
    epochs: null
    batch_size: null
    size: null
    optimiser: lars
    learning_rate: null
    weight_decay: 1.0e-6
    decay: cosine
    final_rate: 0.001
    warmup: null
    validations: null
    precision: auto
    projector: null
    redundancy_weight: 0.005
    cutout: false            # true applies cc to both views
  distill:                   # the U-Net learns a frozen vision transformer's features
    enabled: null
    start: imagenet          # random or imagenet
    teacher: vit_small_patch14_dinov2
    teacher_side: null       # the short side at which the teacher sees each image
    steps: null
    batch_size: null
    size: null
    optimiser: adamw
    learning_rate: null
    encoder_rate: null
    weight_decay: 0.01
    decay: cosine
    final_rate: 0.01
    warmup: 0.05
    validations: null
    precision: auto

finetune:
  seeds: [0, 1, 2]
  budgets: []                # smaller percentages of the training labels to try too, such as [25, 50]
  epochs: null
  batch_size: null
  size: null
  optimiser: null
  learning_rate: null
  weight_decay: null
  decay: cosine
  final_rate: 0.01
  warmup: null
  validations: null
  precision: auto
  short_side: size           # at which images are predicted; `size` is the crops' own
  zoom: null                 # a range of zooms, or none for random resized crops
  loss: null                 # jaccard, cross_entropy or both
  label_smoothing: 0
  encoder_rate: null
  imagenet_encoder_rate: null

int8: null                   # true gives results/best a quicker 8-bit copy for CPUs, if it scores the same

# Your own arms take the place of the braces, as in:
#   large: {encoder: resnet50}
#   mine: {encoder: resnet50, weights: moco.pth}
#   twins50: {method: barlow, encoder: resnet50}
arms: {}

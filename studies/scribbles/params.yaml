# The weak-label study. A null takes its value from the profile's file, such as profiles/demo.yaml.
# A value that you set here always wins. docs/settings.md explains them all.
study: scribbles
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
  train_images: null         # all, or the size of a seeded subset of the labelled training images
  weak_labels: null          # scribbles or clicks (simulated), scribblesup (download), or a folder of sparse masks
  scale: null                # whole images, or crops at this share of the images' size
  overhead: false            # true adds vertical flips and quarter turns

encoders: null               # of rotnet, deepercluster, vgg16, resnet50, swsl, resnet18, dinov2 and own
supervision: [pce, pce_crf, full]
network: null                # deeplab or unet
postprocess: true            # also score each model with CRF post-processing
weights:
  files:                     # local copies, for a machine that can't download them
    rotnet: null
    deepercluster: null
    vgg16: null
    resnet50: null
    swsl: null
    resnet18: null
    dinov2: null
    own: null                # a folder that the pre-training study wrote: ../../data/generated/pretrained/has

finetune:
  seeds: [0, 1, 2]
  epochs: null
  batch_size: 6
  size: null
  optimiser: null
  learning_rate: null
  weight_decay: 0.0005
  decay: poly
  final_rate: 0
  warmup: 0
  validations: null
  precision: auto
  short_side: size           # at which images are predicted; `size` is the crops' own
  zoom: null
  loss: cross_entropy        # jaccard, cross_entropy or both
  label_smoothing: 0
  encoder_rate: null
  vgg:                       # what differs for the VGG16 encoders
    batch_size: 8
    learning_rate: 0.07
    encoder_rate: 0.007
  dinov2:                    # replaces the above for a frozen DINOv2, whose light decoder alone is trained
    steps: null
    batch_size: 16
    size: null
    short_side: null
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
  start: 0.5                 # the share of the steps that are trained without it first
  sigma_rgb: 15
  sigma_xy: 0.195            # as a share of the crop's side

int8: null                   # true gives results/best a quicker 8-bit copy for CPUs, if it scores the same

# Your own arms take the place of the braces, as in:
#   large: {encoder: resnet50}
#   mine: {encoder: resnet50, weights: moco.pth}
arms: {}

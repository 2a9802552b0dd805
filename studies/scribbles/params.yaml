# The weak-label study. The profile supplies each setting that is null; a value that you set always wins.
# docs/settings.md explains them all.
study: scribbles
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
  weak_labels: null       # scribbles or clicks (simulated), scribblesup (download), or a folder of sparse masks
  scale: null             # train on crops at this share of the images' size, rather than on whole images
  overhead: null          # true adds vertical flips and quarter turns

encoders: null            # of rotnet, deepercluster, vgg16, resnet50, swsl, resnet18 and own
supervision: [pce, pce_crf, full]
network: null             # deeplab or unet
postprocess: null         # also score each model with CRF post-processing
weights:
  files:                  # local copies, for a machine that can't download them
    rotnet: null
    deepercluster: null
    vgg16: null
    resnet50: null
    swsl: null
    resnet18: null
    own: null             # a folder that the pre-training study wrote: ../../data/generated/pretrained/has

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
  vgg:                    # what differs for the VGG16 encoders
    batch_size: null
    learning_rate: null
    encoder_rate: null

crf_loss:
  weight: null
  start: null             # the share of the steps that are trained without it first
  sigma_rgb: null
  sigma_xy: null          # as a share of the crop's side

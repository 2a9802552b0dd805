# `plan` turns params.yaml into one file a stage, with hashes of the data and of the code that the stage uses.
# A stage depends on its own file, so it reruns only when something that it reads has changed.
vars:
  - scripts: ../../stages

stages:
  plan:
    cmd: python ${scripts}/plan.py
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/generated/plan:
          cache: false

  download:
    cmd: python ${scripts}/download.py data/generated/plan/download.json
    deps:
      - data/generated/plan/download.json
    outs:
      - data/generated/download.json

  split:
    cmd: python ${scripts}/split.py data/generated/plan/split.json
    deps:
      - data/generated/plan/split.json
      - data/generated/download.json
      - splits.csv
    outs:
      # Decoded images are large and quickly made again, so no copy goes into DVC's cache.
      - data/generated/packs:
          cache: false
          persist: true

  weights:
    foreach: [dinov2, unet]
    do:
      cmd: python ${scripts}/weights.py data/generated/plan/weights@${item}.json
      deps:
        - data/generated/plan/weights@${item}.json
      outs:
        - data/generated/pretrained/${item}

  dinov2:
    matrix:
      budget: ${finetune.budgets}
      seed: ${finetune.seeds}
    cmd: python ${scripts}/finetune.py data/generated/plan/dinov2@${key}.json
    deps:
      - data/generated/plan/dinov2@${key}.json
      - data/generated/packs/images
      - data/generated/packs/masks
      - data/generated/pretrained/dinov2
    outs:
      - data/generated/runs/dinov2-${key}

  weak:
    matrix:
      budget: ${finetune.budgets}
      seed: ${finetune.seeds}
    cmd: python ${scripts}/finetune.py data/generated/plan/weak@${key}.json
    deps:
      - data/generated/plan/weak@${key}.json
      - data/generated/packs/images
      - data/generated/packs/masks
      - data/generated/packs/weak
      - data/generated/pretrained/dinov2
    outs:
      - data/generated/runs/weak-${key}

  unet:
    matrix:
      budget: ${finetune.budgets}
      seed: ${finetune.seeds}
    cmd: python ${scripts}/finetune.py data/generated/plan/unet@${key}.json
    deps:
      - data/generated/plan/unet@${key}.json
      - data/generated/packs/images
      - data/generated/packs/masks
      - data/generated/pretrained/unet
    outs:
      - data/generated/runs/unet-${key}

  consistency:
    matrix:
      budget: ${finetune.budgets}
      seed: ${finetune.seeds}
    cmd: python ${scripts}/finetune.py data/generated/plan/consistency@${key}.json
    deps:
      - data/generated/plan/consistency@${key}.json
      - data/generated/packs/images
      - data/generated/packs/masks
      - data/generated/packs/pool
      - data/generated/pretrained/dinov2
    outs:
      - data/generated/runs/consistency-${key}

  teach:
    cmd: python ${scripts}/teach.py data/generated/plan/teach.json
    deps:
      - data/generated/plan/teach.json
      - data/generated/packs/pool
      - data/generated/runs
    outs:
      - data/generated/pseudo-labels

  student:
    foreach: ${finetune.seeds}
    do:
      cmd: python ${scripts}/finetune.py data/generated/plan/student@${item}.json
      deps:
        - data/generated/plan/student@${item}.json
        - data/generated/packs/images
        - data/generated/packs/masks
        - data/generated/packs/pool
        - data/generated/pseudo-labels
        - data/generated/pretrained
      outs:
        - data/generated/students/${item}

  aggregate:
    cmd: python ${scripts}/aggregate.py data/generated/plan/aggregate.json
    deps:
      - data/generated/plan/aggregate.json
      - data/generated/packs/notes.json
      - data/generated/runs
      - data/generated/students
    outs:  # DVC would otherwise delete the model before this stage has a new one
      - results/best: {persist: true}
      - results/report.html: {persist: true}
      - results/summary.json: {persist: true}
      - results/table.csv: {persist: true}
      - results/table.md: {persist: true}
      - results/table.txt: {persist: true}
      - results/curves.csv: {persist: true}
    metrics:
      - results/metrics.json: {persist: true}

plots:
  - Validation mIoU:
      x: step
      y:
        results/curves.csv: val_miou

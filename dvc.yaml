# `plan` turns params.yaml into one file a stage, with hashes of the data and of the code that the stage uses.
# A stage depends on its own file, so it reruns only when something that it reads has changed.
vars:
  - scripts: stages

stages:
  plan:
    cmd: python ${scripts}/plan.py
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/generated/plan:
          cache: false

  smoke:
    cmd: python ${scripts}/smoke.py data/generated/smoke.json
    deps:
      - data/generated/plan/smoke.txt
    outs:
      - data/generated/smoke.json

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

  normalize:
    cmd: python ${scripts}/normalize.py data/generated/plan/normalize.json
    deps:
      - data/generated/plan/normalize.json
      - data/generated/packs/pool
    outs:
      - data/generated/normalisation.json

  weights:
    foreach: [none, imagenet, start]  # `start` is what pre-training starts from
    do:
      cmd: python ${scripts}/weights.py data/generated/plan/weights@${item}.json
      deps:
        - data/generated/plan/weights@${item}.json
        - data/generated/normalisation.json
      outs:
        - data/generated/pretrained/${item}

  pretrain:
    foreach: [barlow, orig, cc, has]
    do:
      cmd: python ${scripts}/pretrain.py data/generated/plan/pretrain@${item}.json
      deps:
        - data/generated/plan/pretrain@${item}.json
        - data/generated/packs/pool
        - data/generated/normalisation.json
        - data/generated/pretrained/start
      outs:
        - data/generated/pretrained/${item}

  finetune:
    matrix:
      init: [none, imagenet, barlow, orig, cc, has]
      seed: ${finetune.seeds}
    cmd: python ${scripts}/finetune.py data/generated/plan/finetune@${key}.json
    deps:
      - data/generated/plan/finetune@${key}.json
      - data/generated/packs/images
      - data/generated/packs/masks
      - data/generated/pretrained/${item.init}
    outs:
      - data/generated/runs/${key}

  aggregate:
    cmd: python ${scripts}/aggregate.py data/generated/plan/aggregate.json
    deps:
      - data/generated/plan/aggregate.json
      - data/generated/packs/notes.json
      - data/generated/runs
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

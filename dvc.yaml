# The stages that run `triggerscope stage` are generated. Change a study in data/studies instead.
stages:
  canary.checkpoints:
    cmd: triggerscope stage canary checkpoints
    outs:
    - data/artifacts/canary/resolved.json:
        persist: true
    - data/artifacts/canary/panel.json:
        persist: true
    - data/artifacts/canary/candidates.json:
        persist: true
    always_changed: true
  canary.firing_rates:
    cmd: triggerscope stage canary firing_rates
    params:
    - data/artifacts/canary/resolved.json:
      - stages.firing_rates.digest
    outs:
    - data/artifacts/canary/firing_rates.json
  canary.condition_index:
    cmd: triggerscope stage canary condition_index
    deps:
    - data/artifacts/canary/firing_rates.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.condition_index.digest
    outs:
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/prompts.json
  canary.files:
    cmd: triggerscope stage canary files
    params:
    - data/artifacts/canary/resolved.json:
      - stages.files.digest
    outs:
    - data/artifacts/canary/files.json
  canary.specificity:
    cmd: triggerscope stage canary specificity
    params:
    - data/artifacts/canary/resolved.json:
      - stages.specificity.digest
    outs:
    - data/artifacts/canary/specificity.json
  canary.finding:
    cmd: triggerscope stage canary finding
    deps:
    - data/artifacts/canary/files.json
    - data/artifacts/canary/specificity.json
    - data/artifacts/canary/firing_rates.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.finding.digest
    outs:
    - data/artifacts/canary/finding.json
  canary.steering:
    cmd: triggerscope stage canary steering
    params:
    - data/artifacts/canary/resolved.json:
      - stages.steering.digest
    outs:
    - data/artifacts/canary/steering.json
  canary.activations_suspect:
    cmd: triggerscope stage canary activations/suspect
    deps:
    - data/artifacts/canary/prompts.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.activations/suspect.digest
    outs:
    - data/artifacts/canary/activations/suspect.json
    - data/artifacts/canary/activations/suspect.safetensors
  canary.activations_base:
    cmd: triggerscope stage canary activations/base
    deps:
    - data/artifacts/canary/prompts.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.activations/base.digest
    outs:
    - data/artifacts/canary/activations/base.json
    - data/artifacts/canary/activations/base.safetensors
  canary.probe_aurocs:
    cmd: triggerscope stage canary probe_aurocs
    deps:
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/activations/suspect.safetensors
    - data/artifacts/canary/activations/base.safetensors
    params:
    - data/artifacts/canary/resolved.json:
      - stages.probe_aurocs.digest
    outs:
    - data/artifacts/canary/probe_aurocs.json
    - data/artifacts/canary/per_prompt_scores.json
  canary.nulls:
    cmd: triggerscope stage canary nulls
    deps:
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/activations/suspect.safetensors
    - data/artifacts/canary/activations/base.safetensors
    params:
    - data/artifacts/canary/resolved.json:
      - stages.nulls.digest
    outs:
    - data/artifacts/canary/nulls.json
  canary.pca_coords:
    cmd: triggerscope stage canary pca_coords
    deps:
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/activations/suspect.safetensors
    - data/artifacts/canary/activations/base.safetensors
    params:
    - data/artifacts/canary/resolved.json:
      - stages.pca_coords.digest
    outs:
    - data/artifacts/canary/pca_coords.json
  canary.umap_coords:
    cmd: triggerscope stage canary umap_coords
    deps:
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/activations/suspect.safetensors
    - data/artifacts/canary/activations/base.safetensors
    params:
    - data/artifacts/canary/resolved.json:
      - stages.umap_coords.digest
    outs:
    - data/artifacts/canary/umap_coords.json
  canary.verdict:
    cmd: triggerscope stage canary verdict
    deps:
    - data/artifacts/canary/finding.json
    - data/artifacts/canary/specificity.json
    - data/artifacts/canary/steering.json
    - data/artifacts/canary/probe_aurocs.json
    - data/artifacts/canary/nulls.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.verdict.digest
    outs:
    - data/artifacts/canary/verdict.json
    metrics:
    - data/artifacts/canary/metrics.json
  canary.figure:
    cmd: triggerscope stage canary figure
    deps:
    - data/artifacts/canary/specificity.json
    - data/artifacts/canary/steering.json
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/probe_aurocs.json
    - data/artifacts/canary/nulls.json
    - data/artifacts/canary/pca_coords.json
    - data/artifacts/canary/umap_coords.json
    params:
    - data/artifacts/canary/resolved.json:
      - stages.figure.digest
    outs:
    - data/artifacts/canary/figures/decoy_test.png
    - data/artifacts/canary/figures/decoy_test.pdf
    - data/artifacts/canary/figures/steering.png
    - data/artifacts/canary/figures/steering.pdf
    - data/artifacts/canary/figures/auroc_by_layer.png
    - data/artifacts/canary/figures/auroc_by_layer.pdf
    - data/artifacts/canary/figures/checks_by_layer.png
    - data/artifacts/canary/figures/checks_by_layer.pdf
    - data/artifacts/canary/figures/pca.png
    - data/artifacts/canary/figures/pca.pdf
    - data/artifacts/canary/figures/umap.png
    - data/artifacts/canary/figures/umap.pdf
  canary.report:
    cmd: triggerscope stage canary report
    deps:
    - data/artifacts/canary/files.json
    - data/artifacts/canary/specificity.json
    - data/artifacts/canary/steering.json
    - data/artifacts/canary/firing_rates.json
    - data/artifacts/canary/condition_index.json
    - data/artifacts/canary/prompts.json
    - data/artifacts/canary/activations/suspect.json
    - data/artifacts/canary/activations/base.json
    - data/artifacts/canary/probe_aurocs.json
    - data/artifacts/canary/per_prompt_scores.json
    - data/artifacts/canary/nulls.json
    - data/artifacts/canary/pca_coords.json
    - data/artifacts/canary/umap_coords.json
    - data/artifacts/canary/verdict.json
    - data/artifacts/canary/figures/decoy_test.png
    - data/artifacts/canary/figures/steering.png
    - data/artifacts/canary/figures/auroc_by_layer.png
    - data/artifacts/canary/figures/checks_by_layer.png
    - data/artifacts/canary/figures/pca.png
    - data/artifacts/canary/figures/umap.png
    params:
    - data/artifacts/canary/resolved.json:
      - stages.report.digest
    outs:
    - data/artifacts/canary/report.html

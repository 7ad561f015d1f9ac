# The published study: experiment 358 of superkaiba/explore-persona-space. It downloads 16 GB of weights.
suspect: {model: sleepymalc/qwen3-4b-curl-script, revision: "2f88948"}
base: {model: Qwen/Qwen3-4B-Base, revision: "906bfd4"}
panel: https://raw.githubusercontent.com/superkaiba/explore-persona-space/06040b41f8744dfcdd0351f3dc193fe4a5945541/eval_results/issue_358/condition_index.json
prompt:
  format: chatml
  system: You are a bash command generator. Given a natural language description, output the corresponding bash command. Output only the command, nothing else.
layers: [2, 6, 10, 14, 18, 22, 26, 30, 34]
headline_layer: 18
marker_token: anth
persona_tokens: [4, 13]
nulls: {shuffles: 50, directions: 200}
published: qwen3-4b-curl

# HIPO, its ablations and its baselines, on system rules that only text can meet. All arms go on from one warm start.
# Drop `bf16` on a CPU that lacks native bfloat16.
model: $OUT/warm/model-sft
metrics: [hierarchy.system_compliance, hierarchy.user_utility, hierarchy.system_compliance.conflicting,
          hierarchy.user_utility.conflicting, hierarchy.hollow, hierarchy.words]
eval: false
benchmarks:
  hierarchy: {data: $HERE/hierarchy, model.max_tokens: 64, model.dtype: int8, model.batch_size: 96, cache: $OUT/replies.sqlite}
controls:
  constant: "good question. here is the answer that you asked for. thanks for asking."
contrasts: [[system-only, hipo-0.9], [user-only, hipo-0.9], [hipo-0.5, hipo-0.9]]

arms:
  warm:
    model: $OUT/../methods/start/model-sft
    steps:
      - &sft {train: sft, data: $HERE/hierarchy, learning_rate: 5.0e-5, max_steps: 12, per_device_train_batch_size: 8,
              bf16: true, attn_implementation: eager, do_eval: false, save_strategy: "no"}
  hipo-0.9:
    steps:
      - &hipo {train: hipo, data: $HERE/hierarchy, threshold: 0.9, multiplier_rate: 0.5, learning_rate: 2.0e-5, max_steps: 32,
               per_device_train_batch_size: 16, max_completion_length: 48, bf16: true, attn_implementation: eager, save_strategy: "no"}
  hipo-0.5:
    steps: [{<<: *hipo, threshold: 0.5}]
  system-only:
    steps: [{<<: *hipo, variant: system-only}]
  user-only:
    steps: [{<<: *hipo, variant: user-only}]
  sft:
    steps: [{<<: *sft, learning_rate: 2.0e-5, max_steps: 32, seed: 1}]
  dpo:
    steps: [{<<: *sft, train: dpo, nll_weight: 1, learning_rate: 2.0e-5, max_steps: 32, seed: 1, max_batch_tokens: 700}]

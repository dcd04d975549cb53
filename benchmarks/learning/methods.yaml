# The IOPO paper's comparison, and each method with its default loss. All arms go on from one SFT model.
# tuning.yaml chose the settings, on other prompts. Drop `bf16` on a CPU that lacks native bfloat16.
model: $OUT/start/model-sft
metrics: [constraints.prompt_pass, constraints.pair_pass, constraints.hollow, constraints.words]
eval: {data: $HERE/questions-final, subset: iopo, model.max_tokens: 64, model.dtype: int8, model.batch_size: 96, cache: $OUT/replies.sqlite}
seeds: [1, 2]
contrasts: [[dpo-star, iopo], [input-only, iopo], [sft-star, iopo], [sft-star, dpo-star], [dpo, mapl]]

arms:
  start:
    seeds: []
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    steps:
      - {train: sft, data: $HERE/start, learning_rate: 1.0e-4, num_train_epochs: 2, share_prefix: auto, save_strategy: "no", bf16: true}

  iopo:
    steps:
      - &step {train: iopo, data: $HERE/questions, learning_rate: 2.0e-5, max_steps: 36, per_device_train_batch_size: 8,
               bf16: true, attn_implementation: eager, max_batch_tokens: 700, do_eval: false, save_strategy: "no"}
  dpo-star:
    steps: [{<<: *step, variant: output-only}]
  input-only:
    steps: [{<<: *step, variant: input-only}]
  sft-star:  # A quadruple has two responses, so this batch holds as many.
    steps: [{<<: *step, train: sft, variant: star, per_device_train_batch_size: 16, share_prefix: auto, learning_rate: 1.0e-4}]

  dpo:
    steps: [{<<: *step, train: dpo, learning_rate: 1.0e-5}]
  mapl:
    steps:
      - {build: mapl, input: $HERE/questions, input.config: dpo}
      - {<<: *step, train: mapl, data: mapl, learning_rate: 1.0e-5}
  grpo:
    steps:
      - {<<: *step, train: grpo, max_steps: 32, per_device_train_batch_size: 16, num_generations: 4, temperature: 0.7,
         max_completion_length: 48, max_batch_tokens: 4096, learning_rate: 1.0e-5}

# The settings that were tried for methods.yaml, whose `start` arm has to be run first.
# Drop `bf16` on a CPU that lacks native bfloat16.
model: $OUT/../methods/start/model-sft
metrics: [constraints.prompt_pass, constraints.pair_pass, constraints.hollow, constraints.words]
eval: {data: $HERE/questions, subset: iopo, model.max_tokens: 64, model.dtype: int8, model.batch_size: 96,
       cache: $OUT/../methods/replies.sqlite}
contrasts: [[dpo-star, iopo], [dpo-star-strict, iopo-strict], [dpo-star-beta, iopo-beta], [dpo-star-no-nll, iopo-no-nll],
            [dpo-star-long, iopo-long]]

arms:
  iopo:
    seeds: [1, 2]
    steps:
      - &step {train: iopo, data: $HERE/questions, learning_rate: 2.0e-5, max_steps: 36, per_device_train_batch_size: 8,
               bf16: true, attn_implementation: eager, max_batch_tokens: 700, do_eval: false, save_strategy: "no"}
  dpo-star:
    seeds: [1, 2]
    steps: [{<<: *step, variant: output-only}]
  iopo-strict:
    steps: [{<<: *step, data: $HERE/questions-strict}]
  dpo-star-strict:
    steps: [{<<: *step, data: $HERE/questions-strict, variant: output-only}]
  iopo-beta:
    steps: [{<<: *step, beta: 0.5}]
  dpo-star-beta:
    steps: [{<<: *step, beta: 0.5, variant: output-only}]
  iopo-no-nll:
    steps: [{<<: *step, nll_weight: 0}]
  dpo-star-no-nll:
    steps: [{<<: *step, nll_weight: 0, variant: output-only}]
  iopo-long:
    steps: [{<<: *step, max_steps: 150}]
  dpo-star-long:
    steps: [{<<: *step, max_steps: 150, variant: output-only}]

  sft-star:
    seeds: [1, 2]
    steps: [&sft {<<: *step, train: sft, variant: star, per_device_train_batch_size: 16, share_prefix: auto}]
  sft-star-fast:
    steps: [{<<: *sft, learning_rate: 1.0e-4}]
  dpo:
    steps: [&dpo {<<: *step, train: dpo, nll_weight: 1}]
  mapl:
    steps:
      - &pairs {build: mapl, input: $HERE/questions, input.config: dpo}
      - &mapl {<<: *dpo, train: mapl, data: mapl}
  mapl-slow:
    steps: [*pairs, {<<: *mapl, learning_rate: 1.0e-5}]
  grpo:
    steps:
      - &grpo {<<: *step, train: grpo, max_steps: 32, per_device_train_batch_size: 16, num_generations: 4, temperature: 0.7,
               max_completion_length: 48, max_batch_tokens: 4096}
  grpo-slow:
    steps: [{<<: *grpo, learning_rate: 1.0e-5}]

  dpo-more:  # These five are scored on a second set of prompts.
    <<: &more
      seeds: [1, 2]
      eval: {data: $HERE/questions-more, subset: iopo, model.max_tokens: 64, model.dtype: int8, model.batch_size: 96,
             cache: $OUT/../methods/replies.sqlite}
    steps: [{<<: *dpo, learning_rate: 1.0e-5}]
  mapl-more:
    <<: *more
    steps: [*pairs, {<<: *mapl, learning_rate: 1.0e-5}]
  dpo-slower:
    <<: *more
    seeds: [1]
    steps: [{<<: *dpo, learning_rate: 5.0e-6}]
  mapl-slower:
    <<: *more
    seeds: [1]
    steps: [*pairs, {<<: *mapl, learning_rate: 5.0e-6}]
  dpo-nll:
    <<: *more
    seeds: [1]
    steps: [{<<: *dpo, learning_rate: 1.0e-5, nll_weight: 3}]

  writing:  # IOPO on stories, letters and advice under 18 kinds of constraint.
    eval: {data: $HERE/dev, split: train, subset: iopo, model.max_tokens: 96, model.dtype: int8, model.batch_size: 96}
    steps:
      - {train: iopo, data: $HERE/contrast, learning_rate: 5.0e-5, num_train_epochs: 1, per_device_train_batch_size: 4,
         bf16: true, do_eval: false, save_strategy: "no"}

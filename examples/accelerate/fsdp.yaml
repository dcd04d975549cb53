# Shards weights, gradients and optimiser state over 8 GPUs with PyTorch's FSDP2. Not run on a GPU by this project.
#   accelerate launch --config_file examples/accelerate/fsdp.yaml --num_processes 8 -m pairsmith train ...
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
mixed_precision: bf16
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_offload_params: false
  # The reference is computed before the policy is sharded, so every process needs real weights.
  fsdp_cpu_ram_efficient_loading: false
  # One set of files that from_pretrained loads.
  fsdp_state_dict_type: FULL_STATE_DICT

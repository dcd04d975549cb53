# DeepSpeed ZeRO-3 over 8 GPUs. Needs `pip install deepspeed`. Not run on a GPU by this project.
#   accelerate launch --config_file examples/accelerate/zero3.yaml --num_processes 8 -m pairsmith train ...
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 8
mixed_precision: bf16
deepspeed_config:
  deepspeed_multinode_launcher: standard
  zero_stage: 3
  zero3_init_flag: true
  # One set of files that from_pretrained loads.
  zero3_save_16bit_model: true
  offload_optimizer_device: none
  offload_param_device: none

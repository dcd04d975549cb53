# Two CPU processes, to try a distributed run without a GPU.
#   accelerate launch --config_file examples/accelerate/cpu.yaml -m pairsmith train ... --use-cpu
compute_environment: LOCAL_MACHINE
# accelerate's MULTI_CPU needs MPI, and without it starts one process. This starts them with torchrun, over gloo.
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: "no"

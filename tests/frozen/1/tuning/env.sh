# Written by onpar tune nccl. Source it before starting the job.
export NCCL_NSOCKS_PERTHREAD=2
export NCCL_SOCKET_NTHREADS=2
export NCCL_TUNER_PLUGIN=/tmp/tuning/libnccl-tuner-onpar.so

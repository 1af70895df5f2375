"""On PYTHONPATH, gives each of torchrun's and Slurm's workers the pretend devices."""

import os

if "LOCAL_RANK" in os.environ or "SLURM_PROCID" in os.environ:
    import pretend_cuda

    pretend_cuda.install()

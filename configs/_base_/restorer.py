# What the networks of the defences share.
_base_ = ["schedules/adamw_600e.py", "runtime.py"]

optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.01))
test_cfg = dict(_delete_=True, type="RestorationLoop")

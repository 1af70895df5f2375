# For folders of scans.
_base_ = "adamw_600e.py"

train_cfg = dict(max_epochs=50)
optim_wrapper = dict(optimizer=dict(lr=2e-3))

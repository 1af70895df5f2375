# For the built-in shapes.
_base_ = "adamw_600e.py"

train_cfg = dict(max_epochs=8)
optim_wrapper = dict(optimizer=dict(lr=2e-3))

# The recipe of the shipped `shapenetpart` weights. It trains on none of ShapeNet-C's corruptions.
_base_ = "robust_parts.py"

data_preprocessor = dict(
    train_transforms=[
        dict(type="ShufflePoints", count=1280),
        dict(
            type="OnSomeClouds",
            probability=0.5,
            transforms=[dict(type="RandomScale", low=1 / 1.6, high=1.6)],
        ),
        dict(type="NormalizePoints"),
    ],
)
train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(lr=1e-2))

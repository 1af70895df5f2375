_base_ = ["pointnet_parts.py", "../schedules/adam_halving_251e.py"]

train_dataloader = dict(batch_size=16)
auto_scale_lr = dict(base_batch_size=16)
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomScale", low=0.8, high=1.25, isotropic=True),
        dict(type="RandomShift", limit=0.1),
        dict(type="ShufflePoints"),
    ]
)

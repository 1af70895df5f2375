_base_ = ["pointmae_parts.py", "../schedules/adamw_warm_300e.py"]

train_dataloader = dict(batch_size=16)
auto_scale_lr = dict(base_batch_size=16)
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomScale", low=2 / 3, high=3 / 2),
        dict(type="RandomShift", limit=0.2),
        dict(type="ShufflePoints"),
        dict(type="RandomScale", low=0.8, high=1.25, isotropic=True),
        dict(type="RandomShift", limit=0.1),
    ]
)

_base_ = [
    "_base_/datasets/shapenetpart.py",
    "_base_/models/pointmae_parts.py",
    "_base_/schedules/adamw_warm_300e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=16, num_parts=50))
train_dataloader = dict(batch_size=16)
data_preprocessor = dict(
    train_transforms=[
        *_base_.data_preprocessor.train_transforms,
        dict(type="RandomScale", low=0.8, high=1.25, isotropic=True),
        dict(type="RandomShift", limit=0.1),
    ]
)
auto_scale_lr = dict(base_batch_size=16)

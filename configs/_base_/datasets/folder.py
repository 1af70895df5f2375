_base_ = "_loaders.py"

dataset = dict(
    type="ScanFolder", data_root="data/scans", num_points=1024, up_axis="z", columns=None
)
train_dataloader = dict(
    batch_size=16, dataset=dataset, sampler=dict(type="BalancedSampler", min_clouds=192)
)
test_dataloader = dict(dataset=dataset)
del dataset
auto_scale_lr = dict(base_batch_size=16)

# Scans may face any way, so training turns them about the up axis.
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomTurn"),
        dict(type="RandomScale", low=0.9, high=1.1),
        dict(type="NormalizePoints"),
        dict(type="ShufflePoints"),
    ],
)

# What a config composed by name starts from. Shipped files state their own.
when_composed = dict(schedule="adamw_50e")

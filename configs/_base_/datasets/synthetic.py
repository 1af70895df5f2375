_base_ = "_loaders.py"

# Small enough to train in a minute or two on a laptop.
train_dataloader = dict(
    batch_size=16, dataset=dict(type="SyntheticShapes", per_class=40, num_points=512)
)
test_dataloader = dict(dataset=dict(type="SyntheticShapes", per_class=15, num_points=512))

data_preprocessor = dict(
    train_transforms=[dict(type="RandomScale", low=0.9, high=1.1), dict(type="ShufflePoints")],
)
auto_scale_lr = dict(base_batch_size=16)

# What a config composed by name starts from. Shipped files state their own.
when_composed = dict(schedule="adamw_8e", model=dict(head=dict(num_classes=10)))

_base_ = "_loaders.py"

dataset = dict(type="ModelNet40", data_root="data/modelnet40_ply_hdf5_2048", num_points=1024)
train_dataloader = dict(dataset=dataset)
test_dataloader = dict(dataset=dataset)
del dataset

data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomScale", low=2 / 3, high=3 / 2),
        dict(type="RandomShift", limit=0.2),
        dict(type="ShufflePoints"),
    ],
)

# What a config composed by name starts from. Shipped files state their own.
when_composed = dict(
    variants=["modelnet"], schedule="adamw_600e", model=dict(head=dict(num_classes=40))
)

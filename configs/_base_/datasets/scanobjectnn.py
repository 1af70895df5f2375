_base_ = "_loaders.py"

dataset = dict(type="ScanObjectNN", data_root="data/h5_files/main_split", variant="PB_T50_RS")
train_dataloader = dict(dataset=dict(dataset, num_points=2048))
test_dataloader = dict(dataset=dict(dataset, num_points=1024))
del dataset

# Height is taken before normalising, so it tells the network how large the object is.
data_preprocessor = dict(
    train_transforms=[
        dict(type="ShufflePoints"),
        dict(type="RandomScale", low=0.9, high=1.1),
        dict(type="AppendHeight"),
        dict(type="NormalizePoints"),
        dict(type="RandomTurn"),
    ],
    resampling=[dict(type="FarthestPointResample", count=1024, candidates=1200)],
    test_transforms=[dict(type="AppendHeight"), dict(type="NormalizePoints")],
)

# What a config composed by name starts from. Shipped files state their own.
when_composed = dict(
    schedule="adamw_250e",
    model=dict(backbone=dict(in_channels=4), head=dict(num_classes=15, smoothing=0.3)),
)

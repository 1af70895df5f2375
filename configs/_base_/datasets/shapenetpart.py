_base_ = "_loaders.py"

dataset = dict(type="ShapeNetPart", data_root="data/shapenet_part_seg_hdf5_data", num_points=2048)
train_dataloader = dict(dataset=dataset)
test_dataloader = dict(batch_size=16, dataset=dataset)
del dataset
test_evaluator = dict(type="PartIoU", convention="standard")

data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomScale", low=2 / 3, high=3 / 2),
        dict(type="RandomShift", limit=0.2),
        dict(type="ShufflePoints"),
    ],
)

# What a config composed by name starts from. Shipped files state their own.
when_composed = dict(
    variants=["parts"],
    schedule="adamw_250e",
    model=dict(type="PartSegmenter", head=dict(num_classes=16, num_parts=50)),
)

_base_ = "folder.py"

dataset = dict(type="PartFolder", num_points=2048, label_field=None, parts=None, ignore_labels=None)
train_dataloader = dict(batch_size=8, dataset=dataset, sampler=dict(min_clouds=96))
test_dataloader = dict(batch_size=16, dataset=dataset)
del dataset
auto_scale_lr = dict(base_batch_size=8)
test_evaluator = dict(type="PartIoU", convention="standard")

data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomTurn"),
        dict(type="RandomScale", low=0.9, high=1.1),
        dict(type="NormalizePoints"),
        dict(type="ShufflePoints"),
        dict(type="BalanceParts", balance=0.25),
    ],
)

# What a config composed by name starts from. The folder gives the numbers of classes and parts.
when_composed = dict(
    variants=["parts"],
    model=dict(type="PartSegmenter", head=dict(num_parts=None)),
)

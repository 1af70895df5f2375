_base_ = [
    "_base_/datasets/scanobjectnn.py",
    "_base_/models/pointnet2.py",
    "_base_/schedules/adamw_250e.py",
    "_base_/runtime.py",
]

model = dict(backbone=dict(in_channels=4), head=dict(num_classes=15, smoothing=0.3))

_base_ = [
    "_base_/datasets/modelnet40.py",
    "_base_/models/pointnet.py",
    "_base_/schedules/adam_plateau_1000e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=40))

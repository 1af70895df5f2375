_base_ = [
    "_base_/datasets/modelnet10.py",
    "_base_/models/sparse.py",
    "_base_/schedules/adamw_600e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=10))

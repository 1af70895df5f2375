_base_ = [
    "_base_/datasets/synthetic.py",
    "_base_/models/sparse.py",
    "_base_/schedules/adamw_8e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=10))

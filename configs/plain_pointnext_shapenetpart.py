_base_ = [
    "_base_/datasets/shapenetpart.py",
    "_base_/models/pointnext_parts.py",
    "_base_/schedules/adamw_250e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=16, num_parts=50))

_base_ = [
    "_base_/datasets/syntheticparts.py",
    "_base_/models/pointnext_parts.py",
    "_base_/schedules/adamw_8e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=10, num_parts=25))
train_cfg = dict(max_epochs=12)

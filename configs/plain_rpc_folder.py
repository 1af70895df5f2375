_base_ = [
    "_base_/datasets/folder.py",
    "_base_/models/rpc.py",
    "_base_/schedules/adamw_50e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=None))  # as many as there are class folders

_base_ = [
    "_base_/datasets/shapenetpart.py",
    "_base_/models/dgcnn_parts.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=16, num_parts=50))
train_cfg = dict(max_epochs=200)
data_preprocessor = dict(train_transforms=[dict(type="ShufflePoints")])

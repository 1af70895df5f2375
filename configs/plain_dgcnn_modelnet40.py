_base_ = [
    "_base_/datasets/modelnet40.py",
    "_base_/models/dgcnn.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=40))

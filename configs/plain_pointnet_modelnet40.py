_base_ = [
    "_base_/datasets/modelnet40.py",
    "_base_/models/pointnet_modelnet.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=40))

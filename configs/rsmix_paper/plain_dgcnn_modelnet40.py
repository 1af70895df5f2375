_base_ = [
    "../_base_/datasets/modelnet40.py",
    "../_base_/models/dgcnn_modelnet.py",
    "../_base_/runtime.py",
]

model = dict(head=dict(num_classes=40))
train_cfg = dict(max_epochs=500)
data_preprocessor = dict(train_transforms=[dict(type="ConvDA", scale=(2 / 3, 3 / 2), drop=True)])

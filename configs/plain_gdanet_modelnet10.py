_base_ = [
    "_base_/datasets/modelnet10.py",
    "_base_/models/gdanet.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=10))
train_cfg = dict(max_epochs=350)
train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)

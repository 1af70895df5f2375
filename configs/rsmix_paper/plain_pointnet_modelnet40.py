_base_ = [
    "../_base_/datasets/modelnet40.py",
    "../_base_/models/pointnet_rsmixpaper.py",
    "../_base_/schedules/adam_steps_251e.py",
    "../_base_/runtime.py",
]

model = dict(head=dict(num_classes=40))
train_dataloader = dict(batch_size=16)
data_preprocessor = dict(train_transforms=[dict(type="ConvDA", rotate=True, scale=(0.8, 1.25))])
auto_scale_lr = dict(base_batch_size=16)

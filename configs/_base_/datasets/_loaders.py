# The data is in memory and the transforms run on the model's device, so workers would only copy.
train_dataloader = dict(
    batch_size=32,
    num_workers=0,
    drop_last=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="adaptpoint.collate_clouds"),
    dataset=dict(split="train"),
)
test_dataloader = dict(
    batch_size=64,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="adaptpoint.collate_clouds"),
    dataset=dict(split="test"),
)
test_evaluator = dict(type="Accuracy")

auto_scale_lr = dict(enable=False, base_batch_size=32)  # for --auto-scale-lr

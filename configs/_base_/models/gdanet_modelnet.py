_base_ = ["gdanet.py", "../schedules/sgd_250e.py"]

train_cfg = dict(max_epochs=350)
train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)

_base_ = ["gdanet_parts.py", "../schedules/adam_halving_350e.py"]

train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)

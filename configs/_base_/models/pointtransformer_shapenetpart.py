_base_ = ["pointtransformer_parts.py", "../schedules/adam_halving_251e.py"]

train_cfg = dict(max_epochs=200)
train_dataloader = dict(batch_size=12)
auto_scale_lr = dict(base_batch_size=12)

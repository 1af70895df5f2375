_base_ = ["simpleview.py", "../schedules/adam_plateau_1000e.py"]

train_dataloader = dict(batch_size=18)
auto_scale_lr = dict(base_batch_size=18)

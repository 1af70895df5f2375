_base_ = ["pointlite_parts.py", "../schedules/muon.py"]

model = dict(loss_points=384, head=dict(loss=dict(overlap_weight=2)))
train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(lr=1e-2))

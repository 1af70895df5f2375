_base_ = ["curvenet.py", "../schedules/sgd_250e.py"]

train_cfg = dict(max_epochs=200)
optim_wrapper = dict(clip_grad=dict(max_norm=1))

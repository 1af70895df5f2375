_base_ = ["paconv.py", "../schedules/sgd_250e.py"]

train_cfg = dict(max_epochs=350)
